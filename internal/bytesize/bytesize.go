// Package bytesize is the type of options and flags that are a number of bytes.
package bytesize

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// Size is a positive size with an optional unit, such as 512MiB or 8GB.
type Size int64

// UnmarshalText reads a size.
func (s *Size) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size == 0 || size > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 512MiB or 8GB", text)
	}
	*s = Size(size)
	return nil
}
