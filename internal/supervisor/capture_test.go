package supervisor

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/driftline-dpl/driftline/internal/logs"
)

func TestTheLastOutputOutlivesALineThatLookedLikeACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c capture
		crash := func(first string) {
			c.keep([]byte(first))
			for i := range 3 * keptLines {
				c.keep(fmt.Append(nil, "line ", i))
			}
			if last := c.last(); last[0] != first {
				t.Errorf("the last output is %q, not that from %q on", last, first)
			}
		}
		crash("fatal error: 'x.h' file not found")
		time.Sleep(time.Minute)
		crash("panic: the real one")
	})
}

func TestAnExpendableFloodIsReadSlowly(t *testing.T) {
	printed, printer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	const pauses = 10
	c := capture{done: make(chan struct{}), hub: logs.NewHub(), run: new(atomic.Uint32), expendable: true}
	go func() {
		_, _ = io.WriteString(printer, strings.Repeat("y\n", 2*floodBurst+pauses*floodPauseBytes/2)+"the end\n")
		_ = printer.Close()
	}()
	began := time.Now()
	c.read(printed)
	if took := time.Since(began); took < (pauses-1)*floodPause || !slices.Contains(c.last(), "the end") {
		t.Errorf("after %s the last output is %q", took, c.last())
	}
}

func TestAFailureCannotSteerTheTerminal(t *testing.T) {
	if got := (&Failure{Message: "a\x1b[2J.tf\nis cut off"}).Describe(); got != "a\\x1b[2J.tf\n  is cut off" {
		t.Errorf("got %q", got)
	}
}
