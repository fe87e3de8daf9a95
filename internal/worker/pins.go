package worker

import "github.com/driftline-dpl/driftline/internal/wire"

// pin implements port.Hooks.Pin.
func (w *worker) pin(release func(memory []byte)) func(memory []byte) ([]byte, bool) {
	unpin := func(r *wire.Range) { release(w.view.Around(r.Offset, r.Size)) }
	if w.unpin.Swap(&unpin) != nil {
		panic("Hooks.Pin was called twice")
	}
	w.send(&wire.Up{Pins: true})
	return w.view.Writable
}

// giveUpPins runs beside the device's call, which may be waiting for the memory that this frees.
func (w *worker) giveUpPins(r *wire.Range) {
	(*w.unpin.Load())(r)
	w.send(&wire.Up{Unpinned: true})
}
