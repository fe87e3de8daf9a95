package fst

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/proc"
)

// takeCensus counts what each of the test's processes holds between two runs, by process id.
func takeCensus(ctx context.Context, members []*member) (map[int]holdings, error) {
	census := map[int]holdings{os.Getpid(): holdingsOf("the test and its servers", proc.TakeCensus())}
	for _, m := range members {
		if m.status.PoolBytes > m.status.MemoryBytes {
			return nil, fmt.Errorf("the pool of %s has %d bytes, beyond its --memory of %d", m.name, m.status.PoolBytes, m.status.MemoryBytes)
		}
		own, err := askCensus(ctx, m, "")
		if err != nil {
			return nil, err
		}
		supervisor := holdingsOf("the supervisor of "+m.name, own)
		supervisor.amounts[poolBytes] = m.status.PoolBytes
		census[m.status.PID] = supervisor
		for _, device := range m.status.Processes {
			if own, err := askCensus(ctx, m, device.Name); err == nil {
				census[device.PID] = holdingsOf(device.Name+" of "+m.name, own)
			} else if !device.Expendable { // which may be down
				return nil, err
			}
		}
	}
	self, _ := proc.Look(os.Getpid())
	living := map[int]holdings{}
	for _, process := range append(proc.Descendants(self.PID), self) {
		held, known := census[process.PID]
		if !known {
			held.name = process.String()
		}
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", process.PID))
		if held.amounts[descriptors], held.amounts[privateBytes] = int64(len(open)), proc.PrivateBytes(process.PID); len(open) > 0 {
			living[process.PID] = held
		}
	}
	return living, nil
}

func holdingsOf(name string, own proc.Census) holdings {
	return holdings{name, [quantities]int64{goroutines: int64(own.Goroutines), heapBytes: own.HeapBytes}}
}

// askCensus asks a device, or else the supervisor.
func askCensus(ctx context.Context, m *member, device string) (census proc.Census, err error) {
	answer, err := patiently(ctx, func() ([][]byte, error) {
		return control.Fetch(m.session, &control.Request{Verb: "profile", Kind: proc.CensusKind, Device: device})
	})
	if err != nil {
		return census, fmt.Errorf("%s: %w", m.name, err)
	}
	return census, json.Unmarshal(answer[0], &census)
}
