package gpu

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/gpu/internal/native"
)

// StallError means that the GPU has not answered in time. It may still wake and write to the host's
// memory, so the process has to end.
type StallError struct {
	Card    Info
	Timeout time.Duration
	// Kernels has the first unfinished kernel of each stream.
	Kernels []string
}

func (e *StallError) Error() string {
	where := "outside any kernel"
	if len(e.Kernels) > 0 {
		where = "in kernel " + strings.Join(e.Kernels, " or ")
	}
	return fmt.Sprintf("%v has stalled for %v %s", e.Card, e.Timeout, where)
}

// stalledKernels asks the event after each launch whether it has been reached. If even that hangs, it
// returns all kernels that have not been waited for.
func (d *Device) stalledKernels() []string {
	var queues [][]launch
	d.lock.Lock()
	for stream := range maps.Keys(d.streams) {
		queues = append(queues, slices.Clone(stream.launches))
	}
	d.lock.Unlock()
	var first []launch
	answered, _ := d.within(5*time.Second, func() error {
		for _, queue := range queues {
			if at := slices.IndexFunc(queue, func(l launch) bool { return d.rt.EventQuery.Call(l.end.handle) == native.NotReady }); at >= 0 {
				first = append(first, queue[at])
			}
		}
		return nil
	})
	if !answered {
		return kernelNames(slices.Concat(queues...))
	}
	return kernelNames(first)
}

func kernelNames(launches []launch) (names []string) {
	for _, l := range launches {
		names = append(names, l.kernel)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
