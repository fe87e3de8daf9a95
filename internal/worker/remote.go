package worker

import (
	"sync"
	"sync/atomic"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// follow implements port.Run.Follow.
func (w *worker) follow(hear func(port.News)) (hurry func(number uint32)) {
	w.follower.Store(&hear)
	w.send(&wire.Up{Follows: true})
	return func(number uint32) { w.send(&wire.Up{Hurry: &number}) }
}

func (w *worker) hear(news port.News) { (*w.follower.Load())(news) }

// hold keeps a release from overtaking the answer to its call.
type hold struct {
	taken atomic.Bool
	lock  sync.Mutex
	done  bool
	early func()
}

// offerHold implements port.Call.Hold.
func (w *worker) offerHold(call *port.Call, message *wire.Call) *hold {
	h, id := &hold{}, message.ID
	call.Causes = message.Causes
	if w.mayHold {
		call.Hold = func() func(port.Result) {
			h.taken.Store(true)
			return func(result port.Result) {
				h.lock.Lock()
				defer h.lock.Unlock()
				if h.early = func() { w.send(&wire.Up{Release: &wire.Release{Call: id, Result: result}}) }; h.done {
					h.early()
				}
			}
		}
	}
	return h
}

// answered says that the call's answer has been sent.
func (h *hold) answered() {
	h.lock.Lock()
	defer h.lock.Unlock()
	if h.done = true; h.early != nil {
		h.early()
	}
}
