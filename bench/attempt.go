// Package bench times work, and counts a time only if the result is right.
package bench

import "context"

// Size is how large an input is.
type Size string

// The sizes. A full one is a Pb-Pb timeframe of 32 orbits, with about 100 M clusters.
const (
	Quick Size = "quick"
	Small Size = "small"
	Large Size = "large"
	Full  Size = "full"
)

// Attempt is work that is set up and can be repeated.
type Attempt struct {
	// Run does the work once.
	Run func(ctx context.Context) error
	// Check compares the last run's result with the right one, and names the first difference.
	// It then spoils the result, so that a run that does nothing cannot pass.
	Check func() error
	// Close frees the set-up. It may be nil.
	Close func()
}
