package mllog

import (
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/version"
)

// System describes the machine and the program. The names are MLPerf's where it has one.
type System struct {
	Name      string   `json:"system_name"`
	Processor string   `json:"host_processor_model_name"`
	Cores     int      `json:"host_processor_vcpu_count"`
	Memory    string   `json:"host_memory_capacity"`
	GPUs      []string `json:"accelerator_model_names,omitempty"`
	OS        string   `json:"operating_system"`
	Program   string   `json:"framework"`
	// Load is the machine's load average of the last minute, at the start.
	Load float64 `json:"load_average"`
	// Yardstick is in milliseconds.
	Yardstick float64 `json:"yardstick_ms"`
}

// Describe returns this system, without GPUs. It takes about a second, for the yardstick.
func Describe() *System {
	var names unix.Utsname
	var state unix.Sysinfo_t
	_, _ = unix.Uname(&names), unix.Sysinfo(&state) // they fail only for a bad pointer
	name, _ := os.Hostname()                        // a check reports an empty one
	processor := cpuid.CPU.BrandName
	if processor == "" { // Arm's processors do not say
		processor = runtime.GOARCH
	}
	return &System{
		Name: name, Processor: processor, Cores: runtime.GOMAXPROCS(0), Memory: humanize.IBytes(uint64(pool.Machine())),
		OS:        fmt.Sprintf("Linux %s %s", unix.ByteSliceToString(names.Release[:]), runtime.GOARCH),
		Program:   "Driftline " + version.Full(),
		Load:      float64(state.Loads[0]*100>>unix.SI_LOAD_SHIFT) / 100,
		Yardstick: float64(yardstick().Round(100*time.Microsecond)) / float64(time.Millisecond),
	}
}

// Busy reports whether other work may have slowed the machine.
func (s *System) Busy() bool { return s.Load > float64(s.Cores) }

func (s *System) String() string {
	return fmt.Sprintf("%s: %s, %s, %s; yardstick %.1f ms", s.Name, s.Processor, english.Plural(s.Cores, "core", ""), s.Memory, s.Yardstick)
}
