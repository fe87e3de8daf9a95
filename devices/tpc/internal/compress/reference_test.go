package compress

import (
	"crypto/sha256"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
)

// referenceCase is a folder of O2's columns, what they decode to, and how they were made.
type referenceCase struct {
	name, columns, decoded string
	settings               EncodeSettings // zero for damaged columns
	shift                  float32
}

func referenceCases() []referenceCase {
	keepAll, noField := production(), production()
	keepAll.SortOrder, keepAll.ChargeBits, keepAll.WidthBits, keepAll.Rejection = SortByPad, 2, 1, RejectNothing
	noField.SortOrder, noField.Rejection = SortByCoarsePad, RejectNothing
	cases := []referenceCase{
		{"cc-keepall", "cc", "decompressed", keepAll, 0},
		{"cc-b0", "cc", "decompressed", noField, 7.7},
		{"cc-damaged", "cc", "decompressed", EncodeSettings{}, 0},
		{"cc-damaged-b0", "cc", "decompressed", EncodeSettings{}, 0},
	}
	for _, name := range []string{"tiny", "pp", "pbpb-small", "long", "gain-noisy", "late-dense"} {
		cases = append(cases, referenceCase{name, "cc", "decompressed", production(), 0})
	}
	for _, name := range []string{"tiny", "gain-noisy"} {
		for mode, decoded := range map[uint8]string{0: "clusters", 3: "decompressed-mode3", 4: "clusters", 6: "clusters"} {
			settings := production()
			settings.Mode, settings.Rejection = mode, RejectNothing
			cases = append(cases, referenceCase{name, fmt.Sprint("cc-mode", mode), decoded, settings, 0})
		}
	}
	return cases
}

func TestDecodesO2sColumns(t *testing.T) {
	for _, c := range referenceCases() {
		t.Run(c.name+"/"+c.columns, func(t *testing.T) {
			columns, settings := cctest.Columns(t, c.name+"/"+c.columns), DecodeSettings{TimeShift: c.shift}
			got := decode(t, columns, settings, 1)
			cctest.Same(t, got, cctest.Clusters(t, c.name+"/"+c.decoded))
			portably(func() {
				if !slices.Equal(decode(t, columns, settings, 3), got) {
					t.Error("portable code on three threads gives other clusters")
				}
			})
		})
	}
}

func TestEncodesLikeO2(t *testing.T) {
	for _, c := range referenceCases() {
		if c.settings == (EncodeSettings{}) {
			continue
		}
		t.Run(c.name+"/"+c.columns, func(t *testing.T) {
			want, clusters := cctest.Columns(t, c.name+"/"+c.columns), cctest.Clusters(t, c.name+"/clusters")
			in := Timeframe{Clusters: cctest.Table(clusters), Tracks: cctest.Tracks(t, c.name), Bz: want.Bz, MaxTimeBin: want.MaxTimeBin}
			got, losses := encode(t, in, c.settings, 1)
			sameTracks(t, got, want)
			if got.Mode != want.Mode || !slices.Equal(got.Rows.Unattached, want.Rows.Unattached) {
				t.Errorf("mode is %d, want %d, or the rows' counts differ", got.Mode, want.Mode)
			}
			if c.settings.SortOrder == SortByTime && !slices.Equal(got.Unattached.TimeDiff, want.Unattached.TimeDiff) ||
				c.settings.SortOrder == SortByPad && !slices.Equal(got.Unattached.PadDiff, want.Unattached.PadDiff) {
				t.Error("unattached clusters are not in O2's order")
			}
			if losses.JunkClusters != len(clusters)-want.Len() || losses.UnownedClusters != 0 {
				t.Errorf("the losses are %+v, but O2 dropped %d", losses, len(clusters)-want.Len())
			}
			cctest.Same(t, decode(t, got, DecodeSettings{TimeShift: c.shift}, 1), cctest.Clusters(t, c.name+"/"+c.decoded))
			portably(func() {
				if again, _ := encode(t, in, c.settings, 3); !reflect.DeepEqual(again, got) {
					t.Error("portable code on three threads gives other columns")
				}
			})

			kept, losses := encode(t, in, Lossless(), 2)
			cctest.Same(t, decode(t, kept, DecodeSettings{}, 2), clusters)
			if losses != (Losses{}) {
				t.Errorf("the default settings lose %+v", losses)
			}
		})
	}
}

func TestFullSizePbPb(t *testing.T) {
	columns := pbpb(t)
	in := encoderInput(t, columns)
	rows := cctest.Rows(in.Clusters)
	slices.SortFunc(rows, cctest.Compare)
	const want = "7aed82fd77a27b2c01cb86ef14bb3113916a521bbc20d10ec9f6488750f84ba1"
	if got := fmt.Sprintf("%x", sha256.Sum256(cctest.File(rows))); got != want {
		t.Errorf("the clusters have the SHA-256 %s, want %s", got, want)
	}
	again, _ := encode(t, in, production(), 3)
	sameTracks(t, again, columns)
}

func TestMaterialHasO2sBits(t *testing.T) {
	for code, want := range map[int][4]uint32{
		127: {0x2b423a29, 0, 0, 0x4f32d06a},
		173: {0x35449110, 0x37968b6c, 0x3847636b, 0x47040ccd},
		0:   {0x37cb9097, 0x39fc7a1d, 0x3d654418, 0x45ab2904},
	} {
		m := modelTables().momenta[code].material
		for i, value := range []float32{m.scattering, m.loss, m.straggling, m.reach} {
			if got := math.Float32bits(value); got != want[i] {
				t.Errorf("constant %d of code %d is %08x, want %08x", i, code, got, want[i])
			}
		}
	}
}
