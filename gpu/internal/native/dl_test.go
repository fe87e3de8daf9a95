//go:build !nogpu

package native

import (
	"errors"
	"runtime"
	"sync"
	"testing"
)

// Goroutines that contend for the loader, while the world is stopped again and again, often change their threads.
func TestAMissingLibraryIsKnownAsMissingOnABusyMachine(t *testing.T) {
	var loaders sync.WaitGroup
	for range 16 {
		loaders.Go(func() {
			for i := range 300 {
				if _, err := load([]string{"libabsent.so.1"}, loaderPath); !errors.Is(err, ErrNotInstalled) {
					t.Errorf("got %q", err)
					return
				}
				if i%10 == 0 {
					runtime.ReadMemStats(new(runtime.MemStats))
				}
			}
		})
	}
	loaders.Wait()
}
