package supervisor

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// slot is one replica of a device, whichever process fills it.
type slot struct {
	device *topology.Device
	// worker and deviceIndex are the scheduler's numbers.
	worker, deviceIndex, replica int
	name                         string
	wanted                       []bool
	placement                    proc.Placement
	threads                      int
	wrapper                      []string

	process    *process
	meter      meter
	cpuSeconds float64
	// epoch is that of the last run that any of its processes was started in.
	epoch uint32

	backOff   *backoff.ExponentialBackOff
	restartAt time.Time
	restarts  int
	// fallbacks override the options, after a crash that one of its processes had foreseen.
	fallbacks port.Values
	// complained says that an error of this expendable replica has been logged.
	complained bool
}

// cores is read before the supervisor limits its own threads. It heeds affinity and CPU quota.
var cores = runtime.GOMAXPROCS(0)

func makeSlots(plan *topology.Plan) (slots []*slot, err error) {
	wanted := plan.Wanted()
	for index := range plan.Devices {
		device := &plan.Devices[index]
		for replica := range device.Replicas {
			s := &slot{
				device: device, worker: len(slots), deviceIndex: index, replica: replica, name: device.Name, wanted: wanted[index],
				backOff: &backoff.ExponentialBackOff{InitialInterval: firstRestartDelay, Multiplier: 2, MaxInterval: longestRestartDelay},
			}
			if device.Replicas > 1 {
				s.name = fmt.Sprintf("%s:%d", device.Name, replica)
			}
			if err := s.place(); err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
			if s.wrapper = s.fillIn(device.Wrapper); s.wrapped() {
				if s.wrapper[0], err = exec.LookPath(s.wrapper[0]); err != nil {
					return nil, fmt.Errorf("the wrapper of %s: %w", s.name, err)
				}
			}
			slots = append(slots, s)
		}
	}
	return slots, nil
}

// place settles the replica's cores, memory and threads on this machine.
func (s *slot) place() error {
	device := s.device
	s.placement = proc.Placement{NUMANode: -1, Nice: device.Nice}
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil && len(device.NUMA)+len(device.CPUs) > 0 {
		return fmt.Errorf("reading the allowed cores: %w", err)
	}
	forbidden := func(cpu int) bool { return !allowed.IsSet(cpu) }
	sharers := device.Replicas
	if len(device.NUMA) > 0 {
		node := device.NUMA[s.replica%len(device.NUMA)]
		list, err := os.ReadFile(fmt.Sprintf("/sys/devices/system/node/node%d/cpulist", node))
		if err != nil {
			return fmt.Errorf("this machine has no NUMA node %d", node)
		}
		var cpus topology.CPUSet
		if err := cpus.UnmarshalText(list); err != nil || !slices.ContainsFunc(cpus, allowed.IsSet) {
			return fmt.Errorf("NUMA node %d has no core that this job may use", node)
		}
		s.placement.NUMANode, s.placement.CPUs = node, slices.DeleteFunc(cpus, forbidden)
		sharers = s.sharers(func(a, b int) bool { return device.NUMA[a%len(device.NUMA)] == device.NUMA[b%len(device.NUMA)] })
	}
	if len(device.CPUs) > 0 {
		s.placement.CPUs = device.CPUs[s.replica%len(device.CPUs)]
		if at := slices.IndexFunc(s.placement.CPUs, forbidden); at >= 0 {
			return fmt.Errorf("core %d is not one that this job may use", s.placement.CPUs[at])
		}
		sharers = s.sharers(func(a, b int) bool {
			return slices.Equal(device.CPUs[a%len(device.CPUs)], device.CPUs[b%len(device.CPUs)])
		})
	}
	s.threads = cmp.Or(device.Threads, max(1, cmp.Or(len(s.placement.CPUs), cores)/sharers))
	return nil
}

// sharers counts the device's replicas that are placed like this one.
func (s *slot) sharers(alike func(a, b int) bool) (n int) {
	for replica := range s.device.Replicas {
		if alike(replica, s.replica) {
			n++
		}
	}
	return n
}

func (s *slot) fillIn(words []string) []string {
	filled := make([]string, len(words))
	for i, word := range words {
		filled[i] = strings.ReplaceAll(word, "{replica}", strconv.Itoa(s.replica))
	}
	return filled
}

func (s *slot) wrapped() bool { return len(s.wrapper) > 0 }

func (s *slot) command(self string, args ...string) []string {
	return s.placement.Wrap(self, slices.Concat(s.wrapper, []string{cmp.Or(s.device.Executable, self)}, args))
}

func (s *slot) environment() []string {
	// Environ keeps the last of each name.
	return (&exec.Cmd{Env: slices.Concat(os.Environ(), []string{"GOMAXPROCS=" + strconv.Itoa(s.threads)}, s.fillIn(s.device.Env))}).Environ()
}

func (s *slot) state() State {
	switch {
	case s.process != nil && !s.process.dropped:
		return s.process.state
	case s.process != nil || !s.restartAt.IsZero():
		return Error
	}
	return Idle
}
