package sample

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"golang.org/x/sys/cpu"
	"pgregory.net/rapid"
)

func TestVectorCodeGivesTheBitsOfGo(t *testing.T) {
	if !cpu.X86.HasAVX2 {
		t.Skip("needs AVX2")
	}
	special := []float32{0, float32(math.Copysign(0, -1)), 1, 1e-42, float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.NaN())}
	floats := rapid.OneOf(rapid.Float32Range(-4, 4), rapid.Float32(), rapid.SampledFrom(special))
	shared := &tables{scale: 1.5, short: [4]float32{1, 2, 3, 4}, last: [2]int32{-7, 9}}
	for i := range 32 {
		shared.grid[i/8][i%8] = pair{float32(i) / 7, float32(-i)}
	}
	rapid.Check(t, func(t *rapid.T) {
		ints := rapid.Int32()
		// Masks make all lanes agree on some branches.
		mask := rapid.SampledFrom([]int32{-1, -2, -17, 3}).Draw(t, "mask")
		var want totalLanes
		wantItems := make([]itemLanes, rapid.IntRange(0, 5).Draw(t, "items"))
		for lane := range lanes {
			want.set(lane, total{count: ints.Draw(t, "count")})
			for n := range wantItems {
				wantItems[n].set(lane, item{floats.Draw(t, "x"), floats.Draw(t, "y"), ints.Draw(t, "i") & mask, ints.Draw(t, "j") & mask})
			}
		}
		got, gotItems := want, slices.Clone(wantItems)
		runLanes(shared, &got, gotItems)
		runPortable(shared, &want, wantItems)
		// Text tells all floats apart but the NaNs, whose payloads are not defined.
		if got, want := fmt.Sprint(got, gotItems), fmt.Sprint(want, wantItems); got != want {
			t.Fatalf("got  %s\nwant %s", got, want)
		}
	})
}
