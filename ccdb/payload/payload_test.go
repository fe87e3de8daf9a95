package payload_test

import (
	"bytes"
	"encoding"
	"errors"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/internal/ccdb/payloadtest"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

func TestReadsO2sObjects(t *testing.T) {
	snapshot := func(path string) string { return "ccdb/snapshot/" + path + "/snapshot.root" }
	invented := &payload.GRPMagField{SolenoidCurrent: -30000.5, DipoleCurrent: -6000.25, Uniform: true}
	for file, c := range map[string]struct{ got, want encoding.BinaryUnmarshaler }{
		snapshot(payload.OrbitResetPath):     {new(payload.OrbitReset), &payload.OrbitReset{Microseconds: 1546300800000000}},
		snapshot(payload.GRPMagFieldPath):    {new(payload.GRPMagField), &payload.GRPMagField{SolenoidCurrent: -30000, DipoleCurrent: -6000}},
		"ccdb/root632/ccdb_GRPMagField.root": {new(payload.GRPMagField), invented},
		"ccdb/root640/ccdb_GRPMagField.root": {new(payload.GRPMagField), invented},
		snapshot(payload.GRPECSPath): {new(payload.GRPECS), &payload.GRPECS{
			Run: 300000, Orbits: 128, StartMs: 1546300800000, EndMs: 1546304400000, ReadOut: 0x1ffff, Continuous: 0x1ff0b, Simulated: true,
		}},
	} {
		if err := c.got.UnmarshalBinary(refdata.Read(t, file)); err != nil || !cmp.Equal(c.want, c.got) {
			t.Errorf("%s: %v\n%s", file, err, cmp.Diff(c.want, c.got))
		}
	}
}

func TestFieldIsRoundedAtEachStep(t *testing.T) {
	perAmpere := float32(float64(float32(5.00668)) / 30000)
	for current := float32(-30010); current < 30010; current += 7.25 {
		field := payload.GRPMagField{SolenoidCurrent: current}
		if got, want := field.Bz(), float32(float64(perAmpere)*float64(current)); got != want {
			t.Fatalf("%v A give %v kG, not %v", current, got, want)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	times := func(values ...int64) []byte { return payloadtest.File(t, "vector<Long64_t>", values) }
	otherKey, _ := rootio.Marshal("other", "vector<Long64_t>", []int64{1}, nil)
	changed := times(make([]int64, 1000)...)
	changed[bytes.LastIndex(changed, []byte("ZL"))+20] ^= 0xff
	for name, c := range map[string]struct {
		into encoding.BinaryUnmarshaler
		data []byte
		want error
	}{
		"empty":            {new(payload.OrbitReset), nil, rootio.ErrNotROOT},
		"web page":         {new(payload.OrbitReset), []byte("<html>"), rootio.ErrNotROOT},
		"cut off":          {new(payload.OrbitReset), times(1)[:400], rootio.ErrCutOff},
		"changed":          {new(payload.OrbitReset), changed, rootio.ErrCorrupt},
		"another key":      {new(payload.OrbitReset), otherKey, rootio.ErrNotFound},
		"oversized":        {new(payload.OrbitReset), times(make([]int64, 1e5)...), rootio.ErrTooLarge},
		"no time":          {new(payload.OrbitReset), times(), payload.ErrBadValue},
		"negative time":    {new(payload.OrbitReset), times(-1), payload.ErrBadValue},
		"another class":    {new(payload.GRPECS), payloadtest.GRPMagField(t, 1), payload.ErrWrongType},
		"no orbits":        {new(payload.GRPECS), payloadtest.GRPECS(t, 0, 0), payload.ErrBadValue},
		"NaN current":      {new(payload.GRPMagField), payloadtest.GRPMagField(t, float32(math.NaN())), payload.ErrBadValue},
		"infinite current": {new(payload.GRPMagField), payloadtest.GRPMagField(t, float32(math.Inf(1))), payload.ErrBadValue},
		"member missing":   {new(payload.GRPMagField), payloadtest.Floats(t, "o2::parameters::GRPMagField", nil), rootio.ErrCorrupt},
	} {
		if err := c.into.UnmarshalBinary(c.data); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func FuzzUnmarshal(f *testing.F) {
	f.Add(payloadtest.File(f, "vector<Long64_t>", []int64{1}))
	f.Add(payloadtest.GRPECS(f, 32, 2))
	f.Add(payloadtest.GRPMagField(f, 30000))
	f.Fuzz(func(t *testing.T, data []byte) {
		var reset payload.OrbitReset
		var run payload.GRPECS
		var field payload.GRPMagField
		if reset.UnmarshalBinary(data) == nil && reset.Microseconds < 0 || run.UnmarshalBinary(data) == nil && run.Orbits == 0 ||
			field.UnmarshalBinary(data) == nil && !payload.Finite(field.Bz()) {
			t.Errorf("accepted %+v, %+v or %+v", reset, run, field)
		}
	})
}
