package ctf

import (
	"errors"
	"fmt"

	"github.com/driftline-dpl/driftline/internal/rootio"
)

// Errors, which come wrapped in the details. Those of [rootio] and [rans] pass through as well.
var (
	ErrNotCTF     = errors.New("not a CTF")
	ErrDictionary = errors.New("wrong dictionary")
	ErrMemory     = errors.New("beyond the memory limit")
	ErrOutOfRange = errors.New("a CTF cannot hold this")
)

func corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", rootio.ErrCorrupt, fmt.Sprintf(format, args...))
}
