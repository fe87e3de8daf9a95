// Package rtc runs hipRTC or NVRTC in a child process, and caches what they make.
//
// The child is the same program, which this package's init takes over. So every program that imports
// package gpu can compile, a test too, with nothing to add to its main.
package rtc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/gpu/internal/cache"
	"github.com/driftline-dpl/driftline/gpu/internal/native"
)

// Job is one program to compile for one architecture.
type Job struct {
	native.Choice
	Name, Arch string
	// Source is empty to ask for the compiler's identity.
	Source string
}

// options forbid all that would change a float's bits. The other defaults are exact.
func (j Job) options() []string {
	if j.Backend == native.CUDA {
		return []string{"--gpu-architecture=" + j.Arch, "--std=c++17", "--fmad=false"}
	}
	return []string{"--offload-arch=" + j.Arch, "-std=c++17", "-O3", "-ffp-contract=off", "-fno-strict-aliasing"}
}

// Compile returns the job's code, from the cache in that folder if it is there.
func Compile(ctx context.Context, job Job, folder string) ([]byte, error) {
	identity, err := Identify(ctx, job)
	if err != nil {
		return nil, err
	}
	entry := cache.At(folder, "code", append(job.options(), identity, job.Source)...)
	return entry.Get(ctx, func(scratch string) ([]byte, error) { return runChild(ctx, job, "TMPDIR="+scratch) })
}

// Identify returns the identity of the job's compiler.
func Identify(ctx context.Context, job Job) (string, error) {
	job.Source = ""
	identity, err := runChild(ctx, job)
	return string(identity), err
}

const (
	childName   = "gpu-compiler"
	childFailed = 3
)

func runChild(ctx context.Context, job Job, environment ...string) ([]byte, error) {
	request, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	var answer, messages bytes.Buffer
	child := exec.CommandContext(ctx, "/proc/self/exe")
	child.Args, child.Env = []string{childName}, append(os.Environ(), environment...)
	child.Stdin, child.Stdout, child.Stderr = bytes.NewReader(request), &answer, &messages
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // that signal comes when the thread ends
	defer runtime.UnlockOSThread()
	switch err := child.Run(); {
	case err == nil:
		return answer.Bytes(), nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case child.ProcessState.ExitCode() == childFailed:
		return nil, errors.New(strings.TrimSpace(messages.String()))
	default:
		first, _, _ := strings.Cut(strings.TrimSpace(messages.String()), "\n")
		return nil, fmt.Errorf("the compiler crashed, as hipRTC does if it does not know %s: %w: %s", job.Arch, err, first)
	}
}

func init() {
	if len(os.Args) != 1 || os.Args[0] != childName {
		return
	}
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(childFailed)
	}
	os.Exit(0)
}

// serve runs on the main thread, as every init does.
func serve() error {
	// The parent may be pinned to a few busy cores. The kernel drops those that are not allowed.
	var all unix.CPUSet
	all.Fill()
	_ = unix.SchedSetaffinity(0, &all)

	// Whatever the compiler prints must not get into the answer.
	answer, err := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
	if err = errors.Join(err, unix.Dup3(2, 1, 0)); err != nil {
		return err
	}
	var job Job
	if err := json.NewDecoder(os.Stdin).Decode(&job); err != nil {
		return err
	}
	compiler, err := native.OpenCompiler(job.Choice)
	if err != nil {
		return err
	}
	out := os.NewFile(uintptr(answer), "the answer")
	if job.Source == "" {
		identity, err := compiler.Identity()
		if err == nil {
			_, err = io.WriteString(out, identity)
		}
		return err
	}
	code, err := compiler.Compile(job.Name+".hip", job.Source, job.options())
	if err == nil {
		_, err = out.Write(code)
	}
	return err
}
