package worker

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/wire"
)

var errSynced = errors.New("synced")

// syncer ends its worker at the first sync, and cannot do anything else.
type syncer struct{ port.Device }

func (syncer) Sync(context.Context) error { return errSynced }

// If the queue were full of syncs, a grant could not reach the call that waits for it.
func TestSyncsTakeNoRoomAndOvertakeTheCallsAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 20 { // a select draws lots
			w := &worker{device: syncer{}, orders: make(chan *wire.Down, wire.MostAhead), syncAsked: make(chan struct{}, 1), syncDue: time.NewTimer(time.Hour)}
			for range wire.MostAhead {
				w.receive(&wire.Down{Call: &wire.Call{}})
			}
			for range 100 {
				w.receive(&wire.Down{Sync: true})
			}
			if err := w.serve(t.Context()); !errors.Is(err, errSynced) {
				t.Fatal(err)
			}
		}
	})
}
