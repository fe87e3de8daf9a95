package proc

import (
	"encoding/json"
	"runtime"
	"runtime/debug"
)

// CensusKind is the kind of profile that answers with a [Census].
const CensusKind = "census"

// Census is what only a process itself can count.
type Census struct {
	Goroutines int   `json:"goroutines"`
	HeapBytes  int64 `json:"live_heap_bytes"`
}

// TakeCensus first gives all garbage back to the system, so that two of them can be compared.
func TakeCensus() Census {
	runtime.GC() // a sync.Pool keeps its objects through one collection
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return Census{runtime.NumGoroutine(), int64(stats.HeapAlloc)}
}

// JSON returns it as the control socket carries it.
func (c Census) JSON() []byte {
	text, _ := json.Marshal(c) // numbers always encode
	return text
}
