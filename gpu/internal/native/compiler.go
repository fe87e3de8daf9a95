package native

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"unsafe"
)

// Compiler is hipRTC or NVRTC. hipRTC takes over signal handlers and aborts on some input, so only a
// process of its own should load one.
type Compiler struct {
	ErrorText Func `hip:"hiprtcGetErrorString" cuda:"nvrtcGetErrorString"`
	Create    Func `hip:"hiprtcCreateProgram" cuda:"nvrtcCreateProgram"`
	Build     Func `hip:"hiprtcCompileProgram" cuda:"nvrtcCompileProgram"`
	LogSize   Func `hip:"hiprtcGetProgramLogSize" cuda:"nvrtcGetProgramLogSize"`
	Log       Func `hip:"hiprtcGetProgramLog" cuda:"nvrtcGetProgramLog"`
	CodeSize  Func `hip:"hiprtcGetCodeSize" cuda:"nvrtcGetCUBINSize"`
	Code      Func `hip:"hiprtcGetCode" cuda:"nvrtcGetCUBIN"`
}

// Choice says which compiler to load.
type Choice struct {
	Backend Backend
	// File is the library, if the user named one.
	File string
	// RuntimeFile and RuntimeMajor are those of the [Runtime] that is to load the code, if there is one.
	RuntimeFile  string
	RuntimeMajor int
}

// OpenCompiler loads the chosen compiler.
func OpenCompiler(choice Choice) (*Compiler, error) {
	var lib library
	var err error
	switch {
	case choice.File != "":
		lib, err = loadNamed(choice.File)
	case choice.Backend == CUDA:
		names := []string{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"}
		if choice.RuntimeMajor != 0 { // a driver loads no code of a later release
			names = names[min(max(0, 13-choice.RuntimeMajor), 2):]
		}
		lib, err = load(names, searchPath("CUDA_PATH", "/usr/local/cuda/lib64")...)
	case choice.RuntimeFile != "":
		// hipRTC is part of the runtime up to ROCm 6, and later releases of 5 also have it beside.
		if lib, err = loadNamed(filepath.Join(filepath.Dir(choice.RuntimeFile), fmt.Sprint("libhiprtc.so.", choice.RuntimeMajor))); err != nil && choice.RuntimeMajor < 7 {
			lib, err = loadNamed(choice.RuntimeFile)
		}
	default:
		lib, err = load([]string{"libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so.5", "libamdhip64.so.5"}, rocmFolders()...)
	}
	if err != nil {
		return nil, err
	}
	compiler := &Compiler{}
	return compiler, lib.bind(compiler, choice.Backend)
}

// Identity differs between releases, which hiprtcVersion does not.
func (c *Compiler) Identity() (string, error) {
	path, err := c.Build.file()
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(info.Name(), " ", info.Size(), " ", info.ModTime().Unix()), nil
}

// Compile returns a code object or cubin. It frees nothing, because the process is about to end.
func (c *Compiler) Compile(name, source string, options []string) ([]byte, error) {
	var program uintptr
	result := c.Create.Call(uintptr(unsafe.Pointer(&program)), uintptr(unsafe.Pointer(CString(source))), uintptr(unsafe.Pointer(CString(name))), 0, 0, 0)
	if result != 0 {
		return nil, c.failure(c.Create, result)
	}
	pointers := make([]*byte, len(options))
	for i, option := range options {
		pointers[i] = CString(option)
	}
	result = c.Build.Call(program, uintptr(len(options)), uintptr(unsafe.Pointer(unsafe.SliceData(pointers))))
	runtime.KeepAlive(pointers)
	if result != 0 {
		log, _ := c.read(program, c.LogSize, c.Log)
		return nil, fmt.Errorf("%w\n%s", c.failure(c.Build, result), Text(log))
	}
	return c.read(program, c.CodeSize, c.Code)
}

func (c *Compiler) read(program uintptr, getSize, get Func) ([]byte, error) {
	var size uintptr
	if result := getSize.Call(program, uintptr(unsafe.Pointer(&size))); result != 0 {
		return nil, c.failure(getSize, result)
	}
	content := make([]byte, size+1)
	if result := get.Call(program, uintptr(unsafe.Pointer(&content[0]))); result != 0 {
		return nil, c.failure(get, result)
	}
	return content[:size], nil
}

func (c *Compiler) failure(f Func, result int32) error {
	return &Error{f.Name, result, textAt(call(c.ErrorText.address, uintptr(result)))}
}
