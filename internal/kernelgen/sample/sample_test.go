package sample

import (
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sys/cpu"
	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/gpu/gputest"
)

func newTables() *tables {
	shared := &tables{scale: 1.5, short: [4]float32{1, 2, 3, 4}, last: [2]int32{-7, 9}}
	for i := range 32 {
		shared.grid[i/8][i%8] = pair{float32(i) / 7, float32(-i)}
	}
	return shared
}

func drawItem(t *rapid.T, mask int32) item {
	special := []float32{0, float32(math.Copysign(0, -1)), 1, 1e-42, float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.NaN())}
	floats, ints := rapid.OneOf(rapid.Float32Range(-4, 4), rapid.Float32(), rapid.SampledFrom(special)), rapid.Int32()
	return item{floats.Draw(t, "x"), floats.Draw(t, "y"), ints.Draw(t, "i") & mask, ints.Draw(t, "j") & mask}
}

// requireSame compares text, which tells all floats apart but the NaNs, whose payloads are not defined.
func requireSame(t *rapid.T, got, want any) {
	if got, want := fmt.Sprint(got), fmt.Sprint(want); got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
}

func TestVectorCodeGivesTheBitsOfGo(t *testing.T) {
	if !cpu.X86.HasAVX2 {
		t.Skip("needs AVX2")
	}
	shared := newTables()
	rapid.Check(t, func(t *rapid.T) {
		// Masks make all lanes agree on some branches.
		mask := rapid.SampledFrom([]int32{-1, -2, -17, 3}).Draw(t, "mask")
		var want totalLanes
		wantItems := make([]itemLanes, rapid.IntRange(0, 5).Draw(t, "items"))
		for lane := range lanes {
			want.set(lane, total{count: rapid.Int32().Draw(t, "count")})
			for n := range wantItems {
				wantItems[n].set(lane, drawItem(t, mask))
			}
		}
		got, gotItems := want, slices.Clone(wantItems)
		runLanes(shared, &got, gotItems)
		runPortable(shared, &want, wantItems)
		requireSame(t, []any{got, gotItems}, []any{want, wantItems})
	})
}

// The sanitizers also catch what C++ leaves undefined and Go does not, such as an overflow.
func TestDeviceFunctionsGiveTheBitsOfGo(t *testing.T) {
	gputest.Sanitized(t, gpu.Stage{Program: &gpu.Program{Files: os.DirFS(".")}}, func(t *testing.T, module *gpu.Module) {
		kernel, kernelErr := module.Kernel("run_all")
		stream, streamErr := module.Device.NewStream()
		if err := errors.Join(kernelErr, streamErr); err != nil {
			t.Fatal(err)
		}
		shared := newTables()
		rapid.Check(t, func(t *rapid.T) {
			steps := rapid.IntRange(0, 3).Draw(t, "steps")
			totals, items := make([]total, kernel.Block), make([]item, kernel.Block*steps)
			wantPacked, packed := make([]narrow, len(items)), make([]narrow, len(items))
			for i := range items {
				items[i], totals[i/steps].count = drawItem(t, -1), rapid.Int32().Draw(t, "count")
				wantPacked[i] = pack(items[i], code(items[i].j>>8))
			}
			wantTotals, wantItems := slices.Clone(totals), slices.Clone(items)
			for i := range wantTotals {
				run(shared, &wantTotals[i], wantItems[i*steps:][:steps])
			}

			job := struct {
				tables, totals, items, packed gpu.Ptr
				steps, _                      uint32
			}{steps: uint32(steps)}
			fetches := []func(){
				lend(t, module.Device, stream, &job.tables, []tables{*shared}), lend(t, module.Device, stream, &job.totals, totals),
				lend(t, module.Device, stream, &job.items, items), lend(t, module.Device, stream, &job.packed, packed),
			}
			stream.Launch(kernel, 1, &job)
			for _, fetch := range fetches {
				fetch()
			}
			if err := stream.Sync(); err != nil {
				t.Fatal(err)
			}
			requireSame(t, []any{totals, items, packed}, []any{wantTotals, wantItems, wantPacked})
		})
	})
}

// lend copies values to the GPU, and returns the function that copies them back.
func lend[T any](t *rapid.T, device *gpu.Device, stream *gpu.Stream, at *gpu.Ptr, values []T) func() {
	buffer, err := device.Alloc(len(values) * int(reflect.TypeFor[T]().Size()))
	if err != nil {
		t.Fatal(err)
	}
	*at = buffer.Ptr
	gpu.Upload(stream, buffer, values)
	return func() { gpu.Download(stream, values, buffer) }
}
