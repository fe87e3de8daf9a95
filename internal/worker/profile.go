package worker

import (
	"bytes"
	"fmt"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/wire"
)

func (w *worker) sendProfile(order *wire.ProfileOrder) {
	var data bytes.Buffer
	err := writeProfile(&data, order)
	if err == nil && data.Len() > wire.MaxBytes-1024 {
		err = fmt.Errorf("the profile has %d bytes, too many for a message", data.Len())
	}
	profile := &wire.Profile{Data: data.Bytes()}
	if err != nil {
		profile = &wire.Profile{Error: textOf(err)}
	}
	w.send(&wire.Up{Profile: profile})
}

func writeProfile(to *bytes.Buffer, order *wire.ProfileOrder) error {
	if order.Kind == proc.CensusKind {
		_, err := to.Write(proc.TakeCensus().JSON())
		return err
	}
	if order.Kind == "cpu" {
		if err := pprof.StartCPUProfile(to); err != nil {
			return err
		}
		time.Sleep(order.Duration)
		pprof.StopCPUProfile()
		return nil
	}
	profile := pprof.Lookup(order.Kind)
	if profile == nil {
		return fmt.Errorf("there is no profile %.40q", order.Kind)
	}
	runtime.GC() // which brings that of the heap up to date
	return profile.WriteTo(to, 0)
}
