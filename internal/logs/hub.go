package logs

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Sink takes each entry in turn. It may block.
type Sink func(*Entry)

// TextSink prints lines for people.
func TextSink(out io.Writer) Sink { return func(e *Entry) { fmt.Fprintln(out, e.Text()) } }

// JSONSink prints an object for each entry.
func JSONSink(out io.Writer) Sink {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return func(e *Entry) { _ = encoder.Encode(e) } // there is nobody to tell
}

const (
	queueLength = 8192
	// keptEntries is how many are remembered for each device.
	keptEntries = 100
)

// Hub passes entries on to sinks, for none of which a writer ever waits.
type Hub struct {
	outlets []*outlet
	drained sync.WaitGroup

	lock   sync.Mutex
	closed bool
	recent map[string][]*Entry
}

type outlet struct {
	queue chan *Entry
	lost  atomic.Int64
}

// NewHub starts a hub.
func NewHub(sinks ...Sink) *Hub {
	h := &Hub{recent: map[string][]*Entry{}}
	for _, sink := range sinks {
		o := &outlet{queue: make(chan *Entry, queueLength)}
		h.outlets = append(h.outlets, o)
		h.drained.Go(func() {
			for entry := range o.queue {
				if sink(entry); len(o.queue) == 0 && o.lost.Load() > 0 {
					sink(&Entry{Time: time.Now(), Level: slog.LevelWarn, Message: fmt.Sprintf("%d messages were dropped, since this log could not keep up", o.lost.Swap(0))})
				}
			}
		})
	}
	return h
}

// Add stamps an entry with the time, and queues it.
func (h *Hub) Add(entry Entry) {
	h.lock.Lock()
	defer h.lock.Unlock()
	if h.closed {
		return
	}
	entry.Time = time.Now()
	recent := h.recent[entry.Device]
	h.recent[entry.Device] = append(recent[max(0, len(recent)-keptEntries+1):], &entry)
	for _, o := range h.outlets {
		select {
		case o.queue <- &entry:
		default:
			o.lost.Add(1)
		}
	}
}

// Logger returns a logger for code that runs in the hub's own process. An error is shown as a warning,
// since one of the supervisor's stands for the workflow's failure.
func (h *Hub) Logger() *slog.Logger { return new(Origin).Logger(ownLines{h}, slog.LevelInfo) }

type ownLines struct{ hub *Hub }

func (o ownLines) Write(line []byte) (int, error) {
	for _, entry := range Parse(line) {
		entry.Level = min(entry.Level, slog.LevelWarn)
		o.hub.Add(entry)
	}
	return len(line), nil
}

// Recent returns the last entries of the given devices, oldest first. Those about no device have the name "".
func (h *Hub) Recent(devices ...string) (entries []*Entry) {
	h.lock.Lock()
	defer h.lock.Unlock()
	for _, device := range devices {
		entries = append(entries, h.recent[device]...)
	}
	slices.SortStableFunc(entries, func(a, b *Entry) int { return a.Time.Compare(b.Time) })
	return entries[max(0, len(entries)-keptEntries):]
}

// Close returns once the sinks have all that was added.
func (h *Hub) Close() {
	h.lock.Lock()
	h.closed = true
	h.lock.Unlock()
	for _, o := range h.outlets {
		close(o.queue)
	}
	h.drained.Wait()
}
