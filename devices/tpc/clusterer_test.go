package tpc

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/raw/rawdata"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/rawtest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
)

// twoSamples returns a timeframe that starts with orbit 7, with a sample in each of two sectors and a laser trigger.
func twoSamples(t *testing.T, format int) *rawdata.Blocks {
	config := zsenc.Config{Format: format, FirstOrbit: 7, Wiring: geometry.SyntheticWiring()}
	if format == 4 {
		config.Triggers = map[int]zsenc.TriggerWord{0: {0xC000 | 55}}
	}
	raw := &rawdata.Blocks{Payload: rawdata.Payloads{Offsets: []int64{0}}, Mark: config.Wiring.Fingerprint()}
	for _, block := range rawtest.Encode(t, config, []zsenc.Sample{
		{Sector: 0, Row: 2, Pad: 20, Bin: 100, Amplitude: 40}, {Sector: 35, Row: 151, Pad: 30, Bin: 200, Amplitude: 80},
	}) {
		raw.Origin, raw.Description, raw.SubSpec = append(raw.Origin, [4]byte{}), append(raw.Description, [16]byte{}), append(raw.SubSpec, 0)
		raw.FileOffset = append(raw.FileOffset, int64(1000+len(raw.Payload.Values)))
		raw.Payload.Values = append(raw.Payload.Values, block...)
		raw.Payload.Offsets = append(raw.Payload.Offsets, int64(len(raw.Payload.Values)))
	}
	return raw
}

func simulatorPadMap(t *testing.T) string {
	dir := t.TempDir()
	for name, table := range geometry.SyntheticWiring().Tables() {
		if err := os.WriteFile(filepath.Join(dir, name), table, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return "pad-map=" + dir
}

func runClusterer(t *testing.T, config dpltest.Config, raw *rawdata.Blocks) (*dpltest.Result, error) {
	device, err := dpltest.Start(t.Context(), clustererDevice(), config)
	if err != nil {
		return nil, err
	}
	defer device.Close() //nolint:errcheck // it holds nothing
	device.Next.FirstOrbit = 7
	return device.Process(t.Context(), dpltest.In("TPC/RAWDATA", raw))
}

func TestClustererOutputs(t *testing.T) {
	result, err := runClusterer(t, dpltest.Config{Options: []string{simulatorPadMap(t), "q-max-cutoff=10"}, Threads: 2}, twoSamples(t, 4))
	if err != nil || len(result.Damage) > 0 {
		t.Fatal(err, result)
	}
	clusters := dpltest.Out[tpcdata.Clusters](result, "TPC/CLUSTERS")
	if want := (&tpcdata.Clusters{
		Sector: []uint8{35}, Row: []uint8{151}, Time: []uint32{200 * 64}, Pad: []uint16{30 * 64}, SigmaTime: []uint8{0}, SigmaPad: []uint8{0},
		QMax: []uint16{20}, QTot: []uint16{20}, Flags: []uint8{tpcdata.FlagSingle},
	}); !reflect.DeepEqual(clusters, want) || result.Counts["clusters"] != 1 {
		t.Errorf("clusters %+v, counts %v", clusters, result.Counts)
	}
	if digits := dpltest.Out[tpcdata.Digits](result, "TPC/DIGITS"); !slices.Equal(digits.Charge, []uint16{40, 80}) {
		t.Errorf("digits %+v", digits)
	}
	triggers := dpltest.Out[tpcdata.Triggers](result, "TPC/TRIGGERS")
	if !slices.Equal(triggers.BunchCrossing, []uint16{55}) || !slices.Equal(result.Triggers, []dpl.Trigger{{Orbit: 7, BunchCrossing: 55, Type: 4}}) {
		t.Errorf("triggers %+v and %+v", triggers, result.Triggers)
	}
}

func TestClustererNamesADamagedPageAndKeepsTheRest(t *testing.T) {
	raw := twoSamples(t, 2)
	raw.Payload.Values[64] = 9
	result, err := runClusterer(t, dpltest.Config{Unwanted: []string{"TPC/DIGITS"}}, raw)
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"link 15 (CRU 0, endpoint 0), offset 1000: damaged page skipped: format 9 is not one of 1 to 4"}; !slices.Equal(result.Damage, want) {
		t.Errorf("damage %q", result.Damage)
	}
	if result.Counts["clusters"] != 1 || dpltest.Out[tpcdata.Digits](result, "TPC/DIGITS") != nil {
		t.Errorf("counts %v, or digits were made unwanted", result.Counts)
	}
}

func TestClustererRefusals(t *testing.T) {
	simulated, recorded := twoSamples(t, 4), twoSamples(t, 3)
	recorded.Mark = 0
	for _, c := range []struct {
		option string
		raw    *rawdata.Blocks
		want   string
	}{
		{"plain=true", recorded, "--pad-map the folder with O2's four tables"},
		{"plain=true", simulated, "--pad-map the pad-map folder that the simulator wrote"},
		{simulatorPadMap(t), recorded, "the simulator did not make this data"},
		{"gain=" + filepath.Join(t.TempDir(), "absent"), simulated, "option gain"},
		{"orbits=257", simulated, "from 1 to 256"},
		{"fragment-length=1001", simulated, "multiple of 8"},
		{"shift-time-bins=NaN", simulated, "shift-time-bins"},
	} {
		if _, err := runClusterer(t, dpltest.Config{Options: []string{c.option}}, c.raw); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.option, err, c.want)
		}
	}
}
