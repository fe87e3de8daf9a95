package worker

import "github.com/driftline-dpl/driftline/internal/wire"

// fallback implements port.Hooks.Fallback. It waits for each answer, as a crash may overtake a message.
func (w *worker) fallback(option, value string) (passed func()) {
	tell := func(fallback wire.Fallback) {
		w.send(&wire.Up{Fallback: &fallback})
		<-w.noted
	}
	tell(wire.Fallback{Option: option, Value: value})
	return func() { tell(wire.Fallback{}) }
}
