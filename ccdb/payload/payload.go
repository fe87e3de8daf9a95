// Package payload decodes the conditions that belong to no detector, and has what all of O2's conditions share:
// each is a ROOT file with one object. Its types are port types.
package payload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/driftline-dpl/driftline/internal/rootio"
)

// Key is the object's name in its file.
const Key = "ccdb_object"

// Errors, which come wrapped in the details.
var (
	ErrWrongType = errors.New("wrong type of object")
	ErrBadValue  = errors.New("impossible value")
)

// SmallBytes is a limit for objects of a few numbers.
const SmallBytes = 64 << 10

// Read decodes a file's object, which must be of the given C++ type, and take at most maxBytes when decompressed.
// A struct field of into takes the member that its tag names, as in `root:"mName"`, which must exist unless ",optional" follows.
func Read(data []byte, typeName string, maxBytes int, into any) error {
	file, err := rootio.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	key, err := file.Key(Key)
	if err = cmp.Or(file.Damage, err); err != nil {
		return err
	}
	if key.Class != typeName {
		return fmt.Errorf("%w: it is a %q, not a %q", ErrWrongType, key.Class, typeName)
	}
	file.MaxBytes = maxBytes
	return file.Get(Key, into)
}

// BadValue returns an [ErrBadValue].
func BadValue(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBadValue, fmt.Sprintf(format, args...))
}

// Finite reports whether a number is neither infinite nor NaN.
func Finite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }
