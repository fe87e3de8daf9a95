package gpu_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/internal/gpusample"
)

func must(t interface {
	Helper()
	Fatal(...any)
}, err error,
) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, which lacks %q", err, part)
		}
	}
}

// programOf returns a program of one source.
func programOf(manifest, source string) *gpu.Program {
	return &gpu.Program{Files: fstest.MapFS{"kernels.json": {Data: []byte(manifest)}, "test.hip": {Data: []byte(source)}}}
}

const plainManifest = `{"name": "test", "sources": ["test.hip"]}`

func open(t *testing.T, standIn gputest.Config, config gpu.Config) (*gputest.StandIn, *gpu.Device, *gpu.Stream) {
	t.Helper()
	s := gputest.New(t, standIn)
	device := s.Open(t, gpu.HIP, config)
	stream, err := device.NewStream()
	must(t, err)
	return s, device, stream
}

func alloc(t *testing.T, device *gpu.Device, size int) gpu.Buffer {
	t.Helper()
	buffer, err := device.Alloc(size)
	must(t, err)
	return buffer
}

func TestList(t *testing.T) {
	library := gputest.New(t, gputest.Config{GPUs: 2, Wave: 32, Arch: "gfx1100", Memory: 1 << 20}).Library
	for backend, want := range map[gpu.Backend]string{gpu.HIP: "hip GPU 1 (stand-in, gfx1100)", gpu.CUDA: "cuda GPU 1 (stand-in, sm_90)"} {
		cards, err := gpu.List(backend, library)
		must(t, err)
		if card := cards[len(cards)-1]; card.String() != want || card.Bus != "0000:c1:00.0" || card.Wave != 32 || card.ComputeUnits != 4 || card.Memory != 1<<20 {
			t.Errorf("got %#v", card)
		}
	}
	if _, err := gpu.List(gpu.HIP, gputest.New(t, gputest.Config{GPUs: -1}).Library); !errors.Is(err, gpu.ErrNoGPU) {
		t.Errorf("got %v", err)
	}
}

func TestMemoryLimits(t *testing.T) {
	for name, limits := range map[string][2]int{"card": {1000, 0}, "share": {5000, 1000}} {
		t.Run(name, func(t *testing.T) {
			_, device, _ := open(t, gputest.Config{Memory: limits[0]}, gpu.Config{Memory: int64(limits[1])})
			buffer := alloc(t, device, 600)
			if _, err := device.Alloc(401); !errors.Is(err, gpu.ErrOutOfMemory) {
				t.Errorf("got %v", err)
			}
			if free, err := device.FreeMemory(); free != 400 {
				t.Errorf("%d bytes are free: %v", free, err)
			}
			must(t, device.Grow(&buffer, 1000))
			device.Free(buffer)
			device.Free(buffer)
			if free, err := device.FreeMemory(); free != 1000 {
				t.Errorf("%d bytes are free: %v", free, err)
			}
		})
	}
}

func TestCloseFreesAll(t *testing.T) {
	standIn, device, _ := open(t, gputest.Config{Memory: 1000}, gpu.Config{})
	alloc(t, device, 1000)
	must(t, device.Close())
	alloc(t, standIn.Open(t, gpu.HIP, gpu.Config{}), 1000)
}

func TestStreamsAndEvents(t *testing.T) {
	for _, backend := range []gpu.Backend{gpu.HIP, gpu.CUDA} {
		device := gputest.New(t, gputest.Config{}).Open(t, backend, gpu.Config{})
		producer, err1 := device.NewStream()
		consumer, err2 := device.NewStream()
		filled, err3 := device.NewEvent()
		got, err4 := gpu.AllocHost[uint16](device, 3)
		must(t, errors.Join(err1, err2, err3, err4))
		first, second := alloc(t, device, 6), alloc(t, device, 6)
		producer.Fill(first, 1)
		gpu.Upload(producer, first.Slice(2, 2), []uint16{7})
		producer.Record(filled)
		consumer.Wait(filled)
		consumer.Copy(second, first)
		gpu.Download(consumer, got, second)
		if must(t, consumer.Sync()); !slices.Equal(got, []uint16{0x101, 7, 0x101}) {
			t.Errorf("%s: got %v", backend, got)
		}
		gpu.FreeHost(device, got)
	}
}

func TestFirstErrorSticksUntilSync(t *testing.T) {
	_, device, stream := open(t, gputest.Config{}, gpu.Config{})
	module, err := device.Load(t.Context(), gpusample.Stage(0), "")
	must(t, err)
	kernel, err := module.Kernel("count")
	must(t, err)
	buffer, got := alloc(t, device, 4), []byte{9}
	for cause, misuse := range map[string]func(){
		"5 bytes does not fit a GPU buffer of 4":        func() { gpu.Upload(stream, buffer, make([]byte, 5)) },
		"count takes a pointer to a struct of 32 bytes": func() { stream.Launch(kernel, 1, new([3]uint64)) },
		"which [4]uint64 is not":                        func() { stream.Launch(kernel, 1, [4]uint64{}) },
		"cannot run on 33554432 blocks of 128 threads":  func() { stream.Launch(kernel, 1<<25, new([4]uint64)) },
	} {
		misuse()
		gpu.Download(stream, got, buffer)
		if expectError(t, stream.Sync(), cause); got[0] != 9 {
			t.Error("work was done after an error")
		}
		must(t, stream.Sync())
	}
	_, err = module.Kernel("absent")
	expectError(t, err, "kernel absent", "hipErrorNotFound")
}

func TestStallNamesTheKernelAndEndsEveryCall(t *testing.T) {
	t.Parallel()
	_, device, stream := open(t, gputest.Config{Stall: "offsets"}, gpu.Config{Timeout: 3 * time.Second})
	module, err := device.Load(t.Context(), gpusample.Stage(0), "")
	must(t, err)
	stall, ok := errors.AsType[*gpu.StallError](module.SelfTest(t.Context(), gpusample.Stage(0)))
	if !ok || !slices.Equal(stall.Kernels, []string{"offsets"}) {
		t.Fatalf("got %v", stall)
	}
	if _, err := device.Alloc(1); !errors.Is(err, stall) || !errors.Is(stream.Sync(), stall) || !errors.Is(device.Close(), stall) {
		t.Errorf("a later call gave %v", err)
	}
}

func TestGoroutinesShareADevice(t *testing.T) {
	module := gputest.Load(t, gpusample.Stage(100), gputest.Config{GPUs: 2})
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if err := module.SelfTest(t.Context(), gpusample.Stage(100)); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
}

// The stand-in refuses to register a page twice, and to copy across a registration's border.
func TestCopiesAreRightWhateverIsPinned(t *testing.T) {
	const size = 2 << 20
	standIn, device, stream := open(t, gputest.Config{}, gpu.Config{})
	host, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	must(t, err)
	_, _ = rand.NewChaCha8([32]byte{}).Read(host)
	want, buffer := slices.Clone(host), alloc(t, device, size)
	device.PinOnUse(func(memory []byte) ([]byte, bool) { return memory, true })
	rapid.Check(t, func(t *rapid.T) {
		part := func() (from, to int) {
			from = rapid.IntRange(0, 7).Draw(t, "eighth")*size/8 + rapid.IntRange(0, 2*os.Getpagesize()).Draw(t, "offset")
			return from, min(size, from+rapid.SampledFrom([]int{1, 5000, 300_000, 700_000}).Draw(t, "size"))
		}
		from, to := part()
		gpu.Upload(stream, buffer, host[from:to])
		if rapid.Bool().Draw(t, "unpin") {
			from, to := part()
			must(t, device.Unpin(host[from:to]))
		}
		must(t, stream.Sync())
		clear(host[from:to])
		gpu.Download(stream, host[from:to], buffer)
		if must(t, stream.Sync()); !bytes.Equal(host, want) {
			t.Fatal("the memory has changed")
		}
	})
	must(t, device.Unpin(host))
	if registered := len(standIn.Journal("register")); registered == 0 || registered != len(standIn.Journal("unregister")) {
		t.Errorf("%d registrations, of which %d ended", registered, len(standIn.Journal("unregister")))
	}
}

func TestConstantsKeepTheirBits(t *testing.T) {
	constants := gpu.Constants{
		"A": int32(math.MinInt32), "B": uint32(math.MaxUint32), "C": true, "D": float32(-0.1),
		"E": float32(math.SmallestNonzeroFloat32), "F": float32(math.Inf(-1)), "G": float32(math.Copysign(0, -1)),
	}
	stage := gpu.Stage{Constants: constants, Program: programOf(plainManifest, `
		struct Arguments { u32 *out; };
		KERNEL(show, 64, Arguments, a) {
			u32 all[] = {u32(SETTING(A, 0)), SETTING(B, 0), SETTING(C, 0), float_bits(SETTING(D, 0)), float_bits(SETTING(E, 0)),
				float_bits(SETTING(F, 0)), float_bits(SETTING(G, 0))};
			if (thread_id() < 7) a.out[thread_id()] = all[thread_id()];
		}`)}
	module := gputest.Load(t, stage, gputest.Config{RTC: true})
	kernel, err1 := module.Kernel("show")
	stream, err2 := module.Device.NewStream()
	must(t, errors.Join(err1, err2))
	out, got := alloc(t, module.Device, 28), make([]uint32, 7)
	stream.Launch(kernel, 1, &out.Ptr)
	gpu.Download(stream, got, out)
	if must(t, stream.Sync()); !slices.Equal(got, []uint32{1 << 31, math.MaxUint32, 1, math.Float32bits(-0.1), 1, 0xff800000, 1 << 31}) {
		t.Errorf("got %x", got)
	}
}

func TestFaultyPrograms(t *testing.T) {
	_, device, _ := open(t, gputest.Config{}, gpu.Config{RTC: true})
	for cause, stage := range map[string]gpu.Stage{
		`kernels.json: json: unknown field "source"`: {Program: programOf(`{"source": []}`, "")},
		"other.hip":                            {Program: programOf(`{"sources": ["other.hip"]}`, "")},
		"test has no variant for standin64":    {Program: programOf(`{"name": "test", "variants": [{"not": ["stand"]}]}`, "")},
		"the constant N cannot be of type int": {Program: programOf(plainManifest, ""), Constants: gpu.Constants{"N": 1}},
		"test.hip:2:":                          {Program: programOf(plainManifest, "\nnonsense;")},
	} {
		_, err := device.Load(t.Context(), stage, "")
		expectError(t, err, cause)
	}
	_, err := gpusample.Program.Variant("gfx906", "wide")
	expectError(t, err, `no variant "wide" for gfx906`)
}

func TestEmbeddedCodeIsOnlyForItsSource(t *testing.T) {
	files := fstest.MapFS{}
	for _, name := range []string{"kernels.json", "sample.hip", "aot/gfx906.zst", "aot/sm_70.zst"} {
		data, err := os.ReadFile("../internal/gpusample/" + name)
		must(t, err)
		files[name] = &fstest.MapFile{Data: data}
	}
	variant, err := gpusample.Program.Variant("gfx906", "")
	must(t, err)
	for arch, want := range map[string]bool{"gfx906": true, "gfx1100": false, "sm_70": true, "sm_120": true, "sm_61": false} {
		if got := (&gpu.Program{Files: files}).Embeds(arch, variant); got != want {
			t.Errorf("%s: %v", arch, got)
		}
	}
	files["sample.hip"].Data = append(files["sample.hip"].Data, ' ')
	if (&gpu.Program{Files: files}).Embeds("gfx906", variant) {
		t.Error("stale code is used")
	}
}

// BenchmarkCall is what the binding and the watchdog add to each call.
func BenchmarkCall(b *testing.B) {
	device := gputest.New(b, gputest.Config{}).Open(b, gpu.HIP, gpu.Config{})
	for b.Loop() {
		must(b, device.Sync())
	}
}
