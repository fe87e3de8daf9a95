package tpc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/outfile"
)

// smallCompressed returns a timeframe of 2 orbits with a trigger and 100 clusters of the given charge.
func smallCompressed(qMax uint16) *tpcdata.Compressed {
	c := tpcdata.NewCompressed(tpcdata.CompressedSize{Unattached: 100, Rows: 1, Triggers: 1})
	c.Mode, c.Bz, c.MaxTimeBin, c.Rows.Unattached[0] = tpcdata.ModeDifferences, -5.00668, 892, 100
	c.Triggers.Orbit[0], c.Triggers.BunchCrossing[0], c.Triggers.Type[0] = 7, 55, 4
	for i := range c.Unattached.QMax {
		c.Unattached.QMax[i], c.Unattached.TimeDiff[i] = qMax, uint32(i)
	}
	return c
}

// storeCTF writes a file with an entry for each change, and returns its path.
func storeCTF(t *testing.T, changes ...func(*ctf.Coded)) string {
	t.Helper()
	w := ctf.Writer{Folder: outfile.Folder{Dir: t.TempDir()}, Host: "node"}
	for i, change := range changes {
		var coded ctf.Coded
		err := coded.Encode(ctf.Header{Run: 5, Counter: uint32(i + 1)}, smallCompressed(9), 1)
		if change != nil {
			change(&coded)
		}
		if _, writeErr := w.Write(&coded); err != nil || writeErr != nil {
			t.Fatal(err, writeErr)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(w.Folder.Dir, "o2_ctf_run00000005_orbit0000000000_tf0000000001_node.root")
}

// readCTFs runs ctf-reader to its end. The last result is that of the call that ended it.
func readCTFs(t *testing.T, config dpltest.Config) (results []*dpltest.Result, err error) {
	device, err := dpltest.Start(t.Context(), ctfReaderDevice(), config)
	if err != nil {
		return nil, err
	}
	for err == nil {
		var result *dpltest.Result
		result, err = device.Process(t.Context())
		results = append(results, result)
	}
	if errors.Is(err, dpl.ErrEndOfStream) {
		err = nil
	}
	return results, errors.Join(err, device.Close())
}

func withOptions(options ...string) dpltest.Config { return dpltest.Config{Options: options} }

func compressedOf(result *dpltest.Result) *tpcdata.Compressed {
	return dpltest.Out[tpcdata.Compressed](result, "TPC/COMPCLUSTERS")
}

func TestCTFWriterToReader(t *testing.T) {
	run := dpl.Run{Output: outfile.Folder{Dir: filepath.Join(t.TempDir(), "new"), Node: "epn1"}, Properties: map[string]string{"lhc_period": "LHC24a"}}
	doneDir := filepath.Join(t.TempDir(), "done")
	writer, err := dpltest.Start(t.Context(), ctfWriterDevice(), dpltest.Config{Options: []string{"file-timeframes=2", "done-dir=" + doneDir}, Run: run})
	if err != nil {
		t.Fatal(err)
	}
	writer.Next = dpl.Identity{Run: 553185, Counter: 1, FirstOrbit: 256, CreatedMs: 1720000000000}
	charges, want := []uint16{9, 1023, 2000}, []dpl.Identity{}
	for i, qMax := range charges {
		want = append(want, writer.Next)
		result, err := writer.Process(t.Context(), dpltest.In("TPC/COMPCLUSTERS", smallCompressed(qMax)))
		if err != nil || result.Failure != "" || result.Synced != (i == 1) || len(result.Notes) > 0 != (qMax > 1023) {
			t.Fatalf("timeframe %d: %+v, %v", i, result.Result, err)
		}
	}
	if _, err := writer.Finish(t.Context()); errors.Join(err, writer.Close()) != nil {
		t.Fatal(err)
	}
	record := refdata.ReadFile(t, filepath.Join(doneDir, "o2_ctf_run00553185_orbit0000000256_tf0000000001_epn1.root.done"))
	if !strings.HasPrefix(string(record), "LHCPeriod: LHC24a\nrun: 553185\n") {
		t.Errorf("the record is %q", record)
	}

	results, err := readCTFs(t, withOptions("input="+run.Output.Dir, "bz=-5.00668", "orbits=2"))
	if err != nil || len(results) != 4 {
		t.Fatal(len(results), err)
	}
	for i, result := range results[:3] {
		want[i].Source = result.Identity.Source
		got, sent := compressedOf(result), smallCompressed(charges[i])
		if result.Identity != want[i] || !reflect.DeepEqual(got.Unattached, sent.Unattached) || got.Bz != sent.Bz ||
			!reflect.DeepEqual(result.Triggers, []dpl.Trigger{{Orbit: 7, BunchCrossing: 55, Type: 4}}) {
			t.Errorf("timeframe %d is %+v, with %+v", i, result.Identity, result.Result)
		}
	}
}

func TestCTFWriterRefusals(t *testing.T) {
	run := dpl.Run{Output: outfile.Folder{Dir: t.TempDir()}}
	unknownField := smallCompressed(9)
	unknownField.Bz = tpcdata.NotRecorded
	for want, config := range map[string]dpltest.Config{
		"--output":      {},
		"option period": {Run: run, Options: []string{"done-dir=" + t.TempDir()}},
		"not a size":    {Run: run, Options: []string{"file-size=big"}},
		"--bz":          {Run: run},
	} {
		writer, err := dpltest.Start(t.Context(), ctfWriterDevice(), config)
		if err == nil {
			_, err = writer.Process(t.Context(), dpltest.In("TPC/COMPCLUSTERS", unknownField))
			err = errors.Join(err, writer.Close())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCTFReaderTakesFieldAndLengthFromTheFile(t *testing.T) {
	recorded := "input=" + storeCTF(t, nil)
	old := "input=" + storeCTF(t, func(c *ctf.Coded) { c.Bz, c.MaxTimeBin = tpcdata.NotRecorded, tpcdata.NotRecorded })
	triggered := "input=" + storeCTF(t, func(c *ctf.Coded) { c.MaxTimeBin = 0 })
	for _, test := range []struct {
		options []string
		want    string
		calls   int // 0 if the device is refused before it starts
	}{
		{[]string{recorded}, "-5.00668 892", 2},
		{[]string{old, "bz=2", "orbits=32"}, "2 14257", 2},
		{[]string{triggered, "orbits=32"}, "-5.00668 0", 2},
		{[]string{recorded, "bz=5.00668"}, "field of -5.00668 kG, but --bz is 5.00668", 0},
		{[]string{recorded, "orbits=32"}, "length of 2 orbits, but --orbits is 32", 0},
		{[]string{old, "orbits=32"}, "give --bz", 0},
		{[]string{old, "bz=0"}, "give --orbits", 0},
		{[]string{old, "bz=NaN", "orbits=2"}, "NaN", 0},
		{[]string{old, "bz=0", "orbits=0"}, "--orbits is 0", 0},
		{[]string{recorded, old}, "give --bz", 2},
	} {
		results, err := readCTFs(t, withOptions(test.options...))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(compressedOf(results[0]).Bz, compressedOf(results[0]).MaxTimeBin)
		}
		if !strings.Contains(got, test.want) || len(results) != test.calls {
			t.Errorf("%v: %q after %d calls, want %q", test.options[1:], got, len(results), test.want)
		}
	}
}

func TestCTFReaderDeliversTheSoundEntries(t *testing.T) {
	const its, tof = 1, 8
	path := storeCTF(t,
		func(c *ctf.Coded) { c.Blocks[18].Values++ },
		func(c *ctf.Coded) { c.Detectors = its },
		func(c *ctf.Coded) { c.Blocks[18].Storage, c.DictionaryTime = ctf.EntropyCoded, 1234 },
		func(c *ctf.Coded) { c.Detectors |= its | tof },
	)
	data, notROOT := refdata.ReadFile(t, path), filepath.Join(t.TempDir(), "other.root")
	if err := errors.Join(os.Truncate(path, int64(len(data)-10)), os.WriteFile(notROOT, []byte{0, 1, 2}, 0o666)); err != nil {
		t.Fatal(err)
	}
	results, err := readCTFs(t, withOptions("input="+path, "input="+notROOT))
	if err != nil || len(results) != 5 {
		t.Fatal(len(results), err)
	}
	for i, wants := range [][]string{
		{"file is cut off", "4 entries found", "entry 1: corrupt: block 18 (timeDiffU) has 101 values"},
		{"data of ITS, which was passed over", "timeframes_without_tpc"},
		{"time stamp 1234", "ctf-reader.dictionary"},
		{"data of ITS, TOF, which"},
		{"other.root: not a ROOT file"},
	} {
		for _, want := range wants {
			if got := fmt.Sprint(results[i].Result); !strings.Contains(got, want) || (compressedOf(results[i]) != nil) != (i == 3) {
				t.Errorf("call %d reports %s, want %q", i, got, want)
			}
		}
	}
}

func TestCTFReaderChecksMemoryFirst(t *testing.T) {
	results, err := readCTFs(t, dpltest.Config{Options: []string{"input=" + storeCTF(t, nil)}, Memory: 1000})
	if err != nil || !strings.Contains(results[0].Failure, "beyond the memory limit") {
		t.Errorf("%+v, %v", results[0].Result, err)
	}
}

func TestCTFReaderWithDictionary(t *testing.T) {
	results, err := readCTFs(t, withOptions("input="+refdata.Path(t, "ctf/o2_ctf_2023_ext.root"),
		"dictionary="+refdata.Path(t, "ctf/dict_2023_tree.root.zst"), "max-timeframes=2"))
	if err != nil || len(results) != 3 || compressedOf(results[1]).Len() != 32028 || results[1].Identity.FirstOrbit != 128 {
		t.Errorf("%d calls, %v", len(results), err)
	}
}

func TestInspectCTF(t *testing.T) {
	var out strings.Builder
	err := ctfInspector.Inspect(&out, storeCTF(t, nil, func(c *ctf.Coded) { c.Blocks[18].Bits++ }))
	got := strings.Join(strings.Fields(out.String()), " ") + " " + fmt.Sprint(err)
	for _, want := range []string{
		"CTF with 2 timeframes", " 1 5 1 0 0 100 1 -5.00668 2 orbits 0 88 ANS 1.0, combined, embedded tables ",
		" 2 block 18 (timeDiffU): corrupt", "1 of 2 timeframes cannot be read",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
	err = rawInspector.Inspect(&out, refdata.Path(t, "ctf/dict_split_tree.root.zst")) // which gets all compressed files
	if err != nil || !strings.Contains(out.String(), "time stamp 1700000000 for split columns") {
		t.Errorf("%s, %v", &out, err)
	}
}
