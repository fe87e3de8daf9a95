package rootio

import (
	"errors"
	"fmt"
)

const classesKey = "StreamerInfo"

// IsDamage reports whether an error comes from a file's content, and not from reading it.
func IsDamage(err error) bool {
	return errors.Is(err, ErrCutOff) || errors.Is(err, ErrUnclosed) || errors.Is(err, ErrCorrupt) ||
		errors.Is(err, ErrTooLarge) || errors.Is(err, ErrUnsupported)
}

// salvage replaces an index that failed for the given cause with the keys of the records themselves.
func (f *File) salvage(cause error) error {
	if !IsDamage(cause) {
		return cause
	}
	f.Damage, f.Keys, f.Classes, f.baskets = cause, nil, nil, nil
	var classes Key
	_, err := f.walk(f.size, func(key Key) {
		switch {
		case key.Class == basketClass:
			f.baskets = append(f.baskets, key)
		case key.Name == classesKey:
			classes = key
		case key.Class != fileClass:
			f.Keys = append(f.Keys, key)
		}
	})
	if err == nil && classes.at != 0 {
		err = f.readClasses(classes)
	}
	if err != nil && !IsDamage(err) {
		return fmt.Errorf("%w; then: %w", cause, err)
	}
	return nil
}

// walk visits the records that lie whole before end, up to the first unsound one, and returns where it stopped.
func (f *File) walk(end int64, visit func(Key)) (int64, error) {
	at := f.header.begin
	for at < end {
		key, err := f.keyAt(at)
		switch {
		case key.recordBytes < 0: // the length of a gap, left by a deleted record
			at -= int64(key.recordBytes)
		case err != nil && !IsDamage(err):
			return at, err
		case err != nil || at+int64(key.recordBytes) > end:
			return at, nil //nolint:nilerr // damage only ends the walk
		default:
			visit(key)
			at += int64(key.recordBytes)
		}
	}
	return at, nil
}
