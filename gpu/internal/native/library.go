// Package native binds the vendors' libraries at run time, without cgo. HIP's module API and CUDA's
// driver API take the same arguments, so one table of names serves both.
package native

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// Backend is a vendor's API.
type Backend string

// The back ends.
const (
	HIP  Backend = "hip"
	CUDA Backend = "cuda"
)

// ErrNotInstalled means that none of the usual places has the library.
var ErrNotInstalled = errors.New("not installed")

// Func is a C function whose arguments are all integers or pointers.
type Func struct {
	Name    string
	address uintptr
}

// Call returns the function's result as a C int.
//
//go:uintptrescapes
func (f Func) Call(args ...uintptr) int32 { return int32(call(f.address, args...)) }

// library is a loaded shared object. It is never unloaded: the vendors' libraries start threads.
type library struct {
	name   string
	handle uintptr
}

// load returns the first of the libraries that loads, from the first folder that has one.
func load(names []string, folders ...string) (library, error) {
	var broken error
	for _, folder := range folders {
		for _, name := range names {
			path := filepath.Join(folder, name)
			handle, err := dlopen(path)
			if err == nil {
				return library{path, handle}, nil
			}
			if broken == nil && !strings.HasPrefix(err.Error(), path+": cannot open shared object file: No such file") {
				broken = err
			}
		}
	}
	if broken != nil {
		return library{}, broken
	}
	name, _, _ := strings.Cut(names[0], ".")
	folders[slices.Index(folders, loaderPath)] = "the loader's path"
	return library{}, fmt.Errorf("%s is %w (searched %s)", name, ErrNotInstalled, strings.Join(folders, ", "))
}

// loadNamed loads a library that the user chose.
func loadNamed(path string) (library, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return library{}, err
	}
	handle, err := dlopen(path)
	return library{path, handle}, err
}

// loaderPath stands for the folders that the system's loader searches.
const loaderPath = ""

// searchPath begins with the toolkit that the variable names, and ends with the usual folder.
func searchPath(variable, usual string) (folders []string) {
	if root := os.Getenv(variable); root != "" {
		folders = append(folders, filepath.Join(root, "lib"), filepath.Join(root, "lib64"))
	}
	return append(folders, loaderPath, usual)
}

// bind fills the Func fields of a struct. A field's tag for the back end has its names, the preferred first.
func (l library) bind(table any, backend Backend) error {
	for field, value := range reflect.ValueOf(table).Elem().Fields() {
		names := strings.Fields(field.Tag.Get(string(backend)))
		for _, name := range names {
			if address := dlsym(l.handle, name); address != 0 {
				value.Set(reflect.ValueOf(Func{name, address}))
				break
			}
		}
		if len(names) > 0 && value.IsZero() {
			return fmt.Errorf("%s has no function %s", l.name, names[len(names)-1])
		}
	}
	return nil
}

// file returns the real path of the library that has the function.
func (f Func) file() (string, error) {
	maps, err := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		var from, to uintptr
		_, _ = fmt.Sscanf(line, "%x-%x", &from, &to)
		if at := strings.IndexByte(line, '/'); from <= f.address && f.address < to && at >= 0 {
			return strings.TrimSuffix(line[at:], "\n"), nil
		}
	}
	return "", errors.Join(fmt.Errorf("no file holds %s", f.Name), err)
}

// CString returns text with a zero byte after it.
func CString(text string) *byte { return &append([]byte(text), 0)[0] }

// Text returns what comes before the first zero byte.
func Text(buffer []byte) string {
	text, _, _ := bytes.Cut(buffer, []byte{0})
	return string(text)
}

// textAt copies a string out of C's memory.
func textAt(address uintptr) string {
	var text []byte
	for at := *(**byte)(unsafe.Pointer(&address)); at != nil && *at != 0; at = (*byte)(unsafe.Add(unsafe.Pointer(at), 1)) {
		text = append(text, *at)
	}
	return string(text)
}
