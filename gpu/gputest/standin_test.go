package gputest

import (
	"errors"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/driftline-dpl/driftline/gpu"
)

// blunders has kernels with the mistakes that the stand-in is there to show. Each would write 1 if it were right.
var blunders = gpu.Stage{Program: &gpu.Program{Files: fstest.MapFS{
	"kernels.json": {Data: []byte(`{"name": "blunders", "sources": ["blunders.hip"]}`)},
	"blunders.hip": {Data: []byte(`
struct Arguments { u32 *out; };
KERNEL(unset, 64, Arguments, a) {
	SHARED u32 sum;
	if (thread_id() == 0) *a.out = ++sum;
}
KERNEL(no_barrier, 128, Arguments, a) {
	SHARED u32 value;
	if (thread_id() == 0) value = 1;
	if (thread_id() == 127) *a.out = value;
}
KERNEL(narrow_mask, 64, Arguments, a) {
	u32 votes = ballot(thread_id() == 63);
	if (thread_id() == 63) *a.out = popcount(votes);
}
KERNEL(returned_lane, 64, Arguments, a) {
	if (thread_id() == 0) *a.out = shuffle(1u, 1);
}
KERNEL(divergent, 64, Arguments, a) {
	if (thread_id() % 2) barrier();
	else ballot(true);
}
KERNEL(overrun, 64, Arguments, a) { a.out[thread_id() == 5] = 1; }
KERNEL(shared_overrun, 64, Arguments, a) {
	SHARED u32 values[63];
	values[thread_id()] = 1;
	barrier();
	*a.out = values[0];
}
`)}}}}

func runBlunder(t *testing.T, module *gpu.Module, name string) (uint32, error) {
	t.Helper()
	kernel, err1 := module.Kernel(name)
	stream, err2 := module.Device.NewStream()
	out, err3 := module.Device.Alloc(4)
	must(t, errors.Join(err1, err2, err3))
	got := []uint32{0}
	stream.Launch(kernel, 1, &out.Ptr)
	gpu.Download(stream, got, out)
	err := stream.Sync()
	return got[0], err
}

func TestWrongKernelsGiveWrongResults(t *testing.T) {
	for kernel, config := range map[string]Config{"unset": {}, "no_barrier": {Reverse: true}, "narrow_mask": {Wave: 64}, "returned_lane": {}} {
		if got, err := runBlunder(t, Load(t, blunders, config), kernel); got == 1 || err != nil {
			t.Errorf("%s: got %d, %v", kernel, got, err)
		}
	}
	for kernel, config := range map[string]Config{"no_barrier": {}, "narrow_mask": {Wave: 32}} {
		if got, err := runBlunder(t, Load(t, blunders, config), kernel); got != 1 || err != nil {
			t.Errorf("%s, where it is lucky: got %d, %v", kernel, got, err)
		}
	}
}

func TestMisuseBreaksTheGPU(t *testing.T) {
	for kernel, complaint := range map[string]string{"divergent": "waits at line 20 and another at line 21", "overrun": "a write outside a buffer"} {
		standIn := New(t, Config{})
		module, err := standIn.Open(t, gpu.HIP, gpu.Config{}).Load(t.Context(), blunders, "")
		must(t, err)
		if _, err := runBlunder(t, module, kernel); err == nil || !strings.Contains(strings.Join(standIn.Journal("misuse"), ""), complaint) {
			t.Errorf("%s: got %v, and %q", kernel, err, standIn.Journal("misuse"))
		}
		standIn.Forget()
	}
}

func TestSanitizersSeeAnOverrunOfSharedMemory(t *testing.T) {
	if isSanitized() {
		_, _ = runBlunder(t, Load(t, blunders, Config{}), "shared_overrun")
	} else if output, err := rerunSanitized(t); err == nil || !strings.Contains(string(output), "blunders.hip:26") {
		t.Errorf("got %v:\n%s", err, output)
	}
}

func TestMissingWaitsShow(t *testing.T) {
	for _, reverse := range []bool{false, true} {
		device := New(t, Config{Reverse: reverse}).Open(t, gpu.HIP, gpu.Config{})
		first, err1 := device.NewStream()
		second, err2 := device.NewStream()
		buffer, err3 := device.Alloc(1)
		must(t, errors.Join(err1, err2, err3))
		got := []byte{0}
		first.Fill(buffer, 1)
		gpu.Download(second, got, buffer)
		if got[0] != 0 {
			t.Error("a copy was done before any wait")
		}
		if must(t, second.Sync()); got[0] == 1 {
			t.Error("a read was ordered after another stream's write")
		}
		must(t, first.Sync())
		gpu.Download(first, got, buffer)
		second.Fill(buffer, 2)
		if must(t, first.Sync()); (got[0] == 2) != reverse {
			t.Errorf("reverse %v: read %d before another stream's write", reverse, got[0])
		}
	}
}
