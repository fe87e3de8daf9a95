package compress

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/gpu/gputest"
)

var plainStage = DecodeStage(DecodeSettings{})

func openDecoder(tb testing.TB, module *gpu.Module, settings DecodeSettings) *GPUDecoder {
	tb.Helper()
	g, err := NewGPUDecoder(module, settings)
	cctest.Check(tb, err)
	tb.Cleanup(g.Close)
	return g
}

// likeCPU decodes on the GPU, and requires the CPU's clusters in their order, or else its error.
func likeCPU(tb testing.TB, g *GPUDecoder, c *tpcdata.Compressed) (outcome, error) {
	tb.Helper()
	got, want := outcome{clusters: usedClusters(c.Len())}, outcome{clusters: newClusters(c.Len())}
	var err, wantErr error
	got.Decoded, err = g.Decode(got.clusters, c, 2)
	want.Decoded, wantErr = Decode(want.clusters, c, g.settings, 2)
	if fmt.Sprint(err) != fmt.Sprint(wantErr) {
		tb.Fatalf("the error is %v, but on the CPU %v", err, wantErr)
	}
	cctest.Check(tb, got.difference(want))
	return got, err
}

func TestKernelsCompile(t *testing.T) {
	gputest.CheckProgram(t, DecodeStage(DecodeSettings{TimeShift: 7.7}))
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds on the stand-in")
	}
}

func TestGPUDecodesO2sColumns(t *testing.T) {
	skipIfShort(t)
	gputest.Each(t, plainStage, func(t *testing.T, module *gpu.Module) {
		g := openDecoder(t, module, DecodeSettings{}) // one for all sizes, as in a run
		for _, c := range referenceCases() {
			t.Run(c.name+"/"+c.columns, func(t *testing.T) {
				g.settings.TimeShift = c.shift
				got, err := likeCPU(t, g, cctest.Columns(t, c.name+"/"+c.columns))
				cctest.Check(t, err)
				cctest.Same(t, cctest.Rows(got.decoded()), cctest.Clusters(t, c.name+"/"+c.decoded))
			})
		}
	})
}

// TestFullSizePbPb ties the CPU's clusters to O2's. This timeframe is large enough for slabs.
func TestGPUDecodesPbPb(t *testing.T) {
	skipIfShort(t)
	columns, standIn := pbpb(t), gputest.New(t, gputest.Config{})
	module, err := standIn.Open(t, gpu.HIP, gpu.Config{}).Load(t.Context(), plainStage, "")
	cctest.Check(t, err)
	_, err = likeCPU(t, openDecoder(t, module, DecodeSettings{}), columns)
	if launches := len(standIn.Journal("launch write_rows")); err != nil || launches != slabs {
		t.Errorf("%d slabs, and the error %v", launches, err)
	}
}

// wildColumns are random but for their counts, and one in ten has a step that does not exist.
// Lengths lie around those of tiles, waves and windows.
func wildColumns(seed uint64) (*tpcdata.Compressed, DecodeSettings) {
	s := &synthesiser{random: rand.New(rand.NewPCG(seed, 2))}
	random := s.random
	around := func(lengths ...int) int { return max(pick(random, lengths...)+random.IntN(3)-1, 0) }
	var size tpcdata.CompressedSize
	lengths, long := make([]uint16, around(0, 3, 64, window, 2*window+9)), pick(random, 1, 9, 17, 33, 65)
	for i := range lengths {
		lengths[i] = uint16(1 + random.IntN(long+1))
		if random.IntN(100) == 0 {
			lengths[i] = uint16(around(2*window + 1))
		}
		size.Attached += int(lengths[i])
	}
	counts := make([]uint32, pick(random, 0, 1, 200, padRows))
	for range min(len(counts), 9) {
		count := around(1, 64, 256, 512, 1100)
		counts[pick(random, 0, random.IntN(len(counts)), len(counts)-1)] += uint32(count)
		size.Unattached += count
	}
	size.Tracks, size.Residuals = len(lengths), size.Attached-len(lengths)
	c := tpcdata.NewCompressed(size)
	c.Mode, c.MaxTimeBin = pick[uint8](random, 0, 4, 6, 7, 7), pick[int32](random, 0, 1, 892, 1<<30)
	c.Bz = pick[float32](random, -5.00668, -5.00668, 2, 0, 1e-38, 1e30)

	sectors, calm := pick(random, 1, 2, geometry.Sectors), pick(random, 1, 10, 100)
	cctest.EachColumn(c, func(name string, column reflect.Value) {
		for i := range column.Len() {
			value, wild := random.Uint64(), random.IntN(calm) == 0
			switch name {
			case "rowA":
				value %= geometry.Rows
			case "sliceA":
				value %= uint64(sectors)
			case "timeA":
				value &= timeMask
			case "rowDiffA":
				value = pick(random, value%geometry.Rows, 0, geometry.Rows-1)
				if !wild {
					value = 1
				}
			case "sliceLegDiffA":
				value = pick(random, value%(2*geometry.Sectors), 1, geometry.Sectors-1, geometry.Sectors)
				fallthrough
			case "padResA", "timeResA":
				if !wild {
					value = 0
				}
			}
			column.Index(i).SetUint(value)
		}
	})
	c.Tracks.Clusters, c.Rows.Unattached = lengths, counts
	if size.Residuals > 0 && random.IntN(10) == 0 {
		pick(random, c.Residuals.RowDiff, c.Residuals.SectorLegDiff)[random.IntN(size.Residuals)] = pick[uint8](random, geometry.Rows, math.MaxUint8)
	}
	return c, DecodeSettings{TimeShift: pick[float32](random, 0, 0, 7.7, -300, 1e30)}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// wildLikeCPU runs some seeds, among which some must be refused and some must lose clusters.
func wildLikeCPU(t *testing.T, g *GPUDecoder, firstSeed, seeds uint64) {
	t.Helper()
	var refused, lost int
	for seed := firstSeed; seed < firstSeed+seeds; seed++ {
		t.Log("seed", seed)
		var c *tpcdata.Compressed
		c, g.settings = wildColumns(seed)
		got, err := likeCPU(t, g, c)
		if lost += got.Lost; errors.Is(err, ErrCorrupt) {
			refused++
		}
	}
	if refused == 0 || 2*refused > int(seeds) || lost == 0 {
		t.Errorf("%d of %d timeframes were refused, and %d clusters lost", refused, seeds, lost)
	}
}

func TestGPUAgreesOnWildColumns(t *testing.T) {
	skipIfShort(t)
	variants, err := program.Variants("")
	cctest.Check(t, err)
	for i, variant := range variants {
		for j, wave := range []int{32, 64} {
			t.Run(fmt.Sprint(variant.Name, "/wave", wave), func(t *testing.T) {
				module := gputest.Load(t, plainStage, gputest.Config{Wave: wave, Reverse: (i+j)%2 == 1, Variant: variant.Name})
				wildLikeCPU(t, openDecoder(t, module, DecodeSettings{}), 0, 16)
			})
		}
	}
}

// FuzzGPUDecode tries further seeds.
func FuzzGPUDecode(f *testing.F) {
	f.Add(uint64(100), true)
	f.Fuzz(func(t *testing.T, seed uint64, narrow bool) {
		c, settings := wildColumns(seed)
		config := gputest.Config{Reverse: seed%2 == 0}
		if narrow {
			config.Wave = 32
		}
		_, _ = likeCPU(t, openDecoder(t, gputest.Load(t, plainStage, config), settings), c)
	})
}

func TestGPUStaysWithinItsColumns(t *testing.T) {
	gputest.Sanitized(t, plainStage, func(t *testing.T, module *gpu.Module) {
		g := openDecoder(t, module, DecodeSettings{})
		g.newArena = func() arena {
			return func(bytes int) gpu.Ptr {
				column, err := module.Device.Alloc(max(bytes, 4))
				cctest.Check(t, err)
				return column.Ptr
			}
		}
		wildLikeCPU(t, g, 0, 8)
	})
}

func TestGPUWorksInPieces(t *testing.T) {
	columns := spoil(synthesise(180_000, -5, allModes, 1), 1)
	standIn := gputest.New(t, gputest.Config{Memory: 1400 << 10, Reverse: true})
	module, err := standIn.Open(t, gpu.HIP, gpu.Config{}).Load(t.Context(), plainStage, "")
	cctest.Check(t, err)
	g := openDecoder(t, module, DecodeSettings{TimeShift: -2.5})
	got, err := likeCPU(t, g, columns)
	ofTracks, all := len(standIn.Journal("launch follow_tracks")), len(standIn.Journal("launch write_rows"))
	if err != nil || got.Lost == 0 || ofTracks < 3 || all-ofTracks < 2 {
		t.Errorf("%d pieces, %d of them tracks, gave %+v and %v", all, ofTracks, got.Decoded, err)
	}

	columns.Residuals.RowDiff[len(columns.Residuals.RowDiff)/2] = geometry.Rows
	if _, err := likeCPU(t, g, columns); !errors.Is(err, ErrCorrupt) {
		t.Errorf("a step that does not exist gave %v", err)
	}

	crowded := synthesise(0, -5, allModes, 1)
	crowded.Unattached, crowded.Rows.Unattached = columns.Unattached, []uint32{uint32(len(columns.Unattached.QTot))}
	if _, err := g.Decode(newClusters(crowded.Len()), crowded, 1); !errors.Is(err, gpu.ErrOutOfMemory) {
		t.Errorf("a pad row that exceeds the memory gave %v", err)
	}
	_, err = likeCPU(t, g, synthesise(1000, -5, allModes, 2))
	cctest.Check(t, err)
}

func TestSelfTestPassesWithSettingsAsConstants(t *testing.T) {
	for _, shift := range []float32{0, -7.7} {
		stage := DecodeStage(DecodeSettings{TimeShift: shift})
		cctest.Check(t, gputest.Load(t, stage, gputest.Config{RTC: true}).SelfTest(t.Context(), stage))
	}
}

func TestSelfTestNoticesAKernelThatDoesNothing(t *testing.T) {
	for kernel, want := range map[string]string{
		"sum_windows": "miscounted", "sum_rows": "miscounted", "deal_tracks": "miscounted", "write_rows": "miscounted",
		"follow_tracks": "but should be {sector 0",
	} {
		t.Run(kernel, func(t *testing.T) {
			err := gputest.Load(t, plainStage, gputest.Config{Wrong: kernel}).SelfTest(t.Context(), plainStage)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		})
	}
}

func TestSyntheticColumnsAreSoundAndLikePbPb(t *testing.T) {
	c := trialColumns(gpu.Small, 3)[0]
	decoded, err := Decode(newClusters(c.Len()), c, DecodeSettings{}, 1)
	if size := c.Size(); err != nil || decoded.Lost > 0 || size.Attached < 60*size.Tracks || size.Attached > 90*size.Tracks {
		t.Errorf("%+v gave %+v and %v", size, decoded, err)
	}
}
