//go:build nogpu

package native

import "fmt"

// Without purego the program is linked statically, and runs where there is no glibc.

func dlopen(string) (uintptr, error) {
	return 0, fmt.Errorf("GPU support is %w: this program was built with the tag nogpu", ErrNotInstalled)
}

func dlsym(uintptr, string) uintptr { return 0 }

func call(uintptr, ...uintptr) uintptr { panic("no library can have been loaded") }
