package calib

import (
	"bytes"
	"encoding"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/internal/ccdb/payloadtest"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

var rootProgram = flag.String("root", "", "ROOT's `program`, to check that it reads our objects")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(t *testing.T, into encoding.BinaryUnmarshaler, data []byte) {
	t.Helper()
	if err := into.UnmarshalBinary(data); err != nil {
		t.Fatal(err)
	}
}

func snapshot(t *testing.T, path string) []byte {
	return refdata.Read(t, "ccdb/snapshot/"+path+"/snapshot.root")
}

// ramp has the values of the invented reference objects.
func ramp() *PadGain {
	g := &PadGain{make([]float32, Pads)}
	for i := range g.Gain {
		g.Gain[i] = 0.5 + float32(i%1021)/1024
	}
	return g
}

func TestKryptonMapGivesO2sCodes(t *testing.T) {
	var g PadGain
	read(t, &g, snapshot(t, PadGainPath))
	if crc := crc32.ChecksumIEEE(must(binary.Append(nil, binary.LittleEndian, g.Gain))); crc != 0xec009944 {
		t.Errorf("the gains have the CRC %08x", crc)
	}
	if !bytes.Equal(must(binary.Append(nil, binary.LittleEndian, g.Codes())), refdata.Read(t, "tpc/krypton/gain.bin.zst")) {
		t.Error("the codes are not O2's")
	}
}

func TestCodesAtTheLimits(t *testing.T) {
	g := PadGain{[]float32{1, 0, -3, 1e-5, 2e-5, 0.5, 2, math.MaxFloat32}}
	if got, want := g.Codes()[0][:len(g.Gain)], []uint16{32767, 32767, 32767, 32767, 65534, 65534, 16384, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestGainsAreWrittenAsO2Does(t *testing.T) {
	open := func(data []byte) *rootio.File { return must(rootio.Open(bytes.NewReader(data), int64(len(data)))) }
	ours := open(must(ramp().MarshalBinary()))
	for _, version := range []string{"root632", "root640"} {
		var g PadGain
		if read(t, &g, refdata.Read(t, "ccdb/"+version+"/ccdb_CalDet.root")); !slices.Equal(g.Gain, ramp().Gain) {
			t.Errorf("the gains of %s differ", version)
		}
	}
	production := open(snapshot(t, PadGainPath))
	if diff := cmp.Diff(production.Classes[:2], ours.Classes, cmpopts.IgnoreFields(rootio.Member{}, "Title")); diff != "" {
		t.Errorf("the class descriptions differ from the production object's:\n%s", diff)
	}
	o2 := open(refdata.Read(t, "ccdb/root632/ccdb_CalDet.root"))
	if !bytes.Equal(must(ours.Bytes(ours.Keys[0])), must(o2.Bytes(o2.Keys[0]))) {
		t.Error("the object's bytes differ from those that O2 wrote for the same gains")
	}
}

func TestReadsDriftVelocity(t *testing.T) {
	var v VDrift
	read(t, &v, drift(t, 1.5, 0.25))
	if v != (VDrift{Velocity: 3, TimeOffset: 1.25}) {
		t.Errorf("got %+v", v)
	}
	if read(t, &v, snapshot(t, VDriftPath)); v != (VDrift{Velocity: 2.58}) {
		t.Errorf("got %+v from the production object", v)
	}
}

func drift(tb testing.TB, factor, offset float64) []byte {
	return payloadtest.Floats(tb, "o2::tpc::VDriftCorrFact", map[string]any{"refVDrift": 2, "corrFact": factor, "refTimeOffset": 1, "timeOffsetCorr": offset})
}

func TestPadMapKeepsO2sTables(t *testing.T) {
	tables := must(geometry.ReadWiring(refdata.Path(t, "tpc/wiring")))
	var m PadMap
	read(t, &m, must((&PadMap{tables.Channels()}).MarshalBinary()))
	if *must(m.Wiring()) != *tables {
		t.Error("the wiring has changed")
	}
}

// calDet makes an object with any arrays.
func calDet(tb testing.TB, subset int, arrays ...[]float32) []byte {
	var objects []any
	for _, values := range arrays {
		objects = append(objects, &rootio.Object{Members: map[string]any{"mData": values}})
	}
	return payloadtest.File(tb, PadGainClass, &rootio.Object{Members: map[string]any{"mData": objects, "mPadSubset": subset}}, calDetClasses()...)
}

func TestRefusalsNameTheCause(t *testing.T) {
	g, arrays := ramp(), make([][]float32, chambers)
	for number := range arrays {
		arrays[number] = g.chamber(number)
	}
	g.Gain[geometry.PadsPerSector+7000] = float32(math.NaN())
	if _, err := g.MarshalBinary(); !errors.Is(err, payload.ErrBadValue) {
		t.Errorf("writing NaN: %v", err)
	}
	twice := geometry.SyntheticWiring().Channels()
	twice[1] = twice[0]
	for want, c := range map[string]struct {
		into encoding.BinaryUnmarshaler
		data []byte
	}{
		"a gain of NaN for pad 7000 of sector 1": {new(PadGain), calDet(t, 0, arrays...)},
		"72 arrays of pad subset 2":              {new(PadGain), calDet(t, 2, arrays...)},
		"0 arrays":                               {new(PadGain), calDet(t, 0)},
		"0 gains for the 5280 pads of chamber 0": {new(PadGain), calDet(t, 0, make([][]float32, chambers)...)},
		"too large":                              {new(PadGain), calDet(t, 0, make([]float32, 2*Pads))},
		`it is a "o2::tpc::VDriftCorrFact"`:      {new(PadGain), drift(t, 1, 0)},
		"velocity of 0 cm/us":                    {new(VDrift), drift(t, 0, 0)},
		"velocity of NaN":                        {new(VDrift), drift(t, math.NaN(), 0)},
		"offset of +Inf":                         {new(VDrift), drift(t, 1, math.Inf(1))},
		"row 0, pad 1 has channel":               {new(PadMap), payloadtest.File(t, PadMapClass, twice)},
		"3 channels for":                         {new(PadMap), payloadtest.File(t, PadMapClass, twice[:3])},
	} {
		if err := c.into.UnmarshalBinary(c.data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestROOTReadsOurObjects(t *testing.T) {
	if *rootProgram == "" {
		t.Skip("needs -root PROGRAM")
	}
	g, m := ramp(), &PadMap{geometry.SyntheticWiring().Channels()}
	want := map[encoding.BinaryMarshaler][]string{}
	for number := range chambers {
		var sum float64
		for _, gain := range g.chamber(number) {
			sum += float64(gain)
		}
		want[g] = append(want[g], fmt.Sprintf("GainMap_ROC_%02d %[1]d %d %.0f\n", number, len(g.chamber(number)), 1024*sum))
	}
	for _, channel := range m.Channel {
		want[m] = append(want[m], fmt.Sprintln(channel))
	}
	for object, lines := range want {
		path := filepath.Join(t.TempDir(), "object.root")
		if err := os.WriteFile(path, must(object.MarshalBinary()), 0o666); err != nil {
			t.Fatal(err)
		}
		out, err := exec.Command(*rootProgram, "-l", "-b", "-q", fmt.Sprintf("testdata/dump.C(%q)", path)).CombinedOutput()
		got := slices.DeleteFunc(slices.Collect(strings.Lines(string(out))), func(line string) bool {
			return line == "\n" || strings.HasPrefix(line, "Processing") || strings.Contains(line, "no dictionary for class o2::")
		})
		if diff := cmp.Diff(lines, got); err != nil || diff != "" {
			t.Errorf("%T: %v\n%s", object, err, diff[:min(len(diff), 3000)])
		}
	}
}

func FuzzUnmarshal(f *testing.F) {
	f.Add(drift(f, 1, 0))
	f.Add(calDet(f, 0, []float32{1, 2}, []float32{3}))
	f.Add(must((&PadGain{make([]float32, Pads)}).MarshalBinary()))
	f.Add(must((&PadMap{geometry.SyntheticWiring().Channels()}).MarshalBinary()))
	f.Fuzz(func(t *testing.T, data []byte) {
		var g PadGain
		var v VDrift
		var m PadMap
		if g.UnmarshalBinary(data) == nil && g.check() != nil || v.UnmarshalBinary(data) == nil && !(v.Velocity > 0) ||
			m.UnmarshalBinary(data) == nil && !slices.Equal(must(m.Wiring()).Channels(), m.Channel) {
			t.Error("an impossible object was accepted")
		}
	})
}
