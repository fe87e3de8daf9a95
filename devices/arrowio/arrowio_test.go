package arrowio

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/ledger"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/scheduler"
	"github.com/driftline-dpl/driftline/outfile"
)

var writerDevice, readerDevice = devices[0], devices[1]

var background = context.Background()

// rich has every form that a port can have.
type rich struct {
	Energy []float32 `unit:"GeV" scale:"0.5"`
	Corner [][3]int16
	Hits   dpl.List[uint16]     `arrow:"hits,list"`
	Paths  dpl.List[[2]float64] `arrow:"paths,list"`
	Extra  struct {
		ID []uint64
	}
	Field  float32 `unit:"kG"`
	Offset int8
	Total  uint64
	Laser  bool
	Label  string
}

func drawList[T any](t *rapid.T, rows int, element *rapid.Generator[T]) dpl.List[T] {
	list := dpl.List[T]{Offsets: []int64{0}}
	for range rows {
		list.Values = append(list.Values, rapid.SliceOfN(element, 0, 3).Draw(t, "row")...)
		list.Offsets = append(list.Offsets, int64(len(list.Values)))
	}
	return list
}

var richValues = rapid.Custom(func(t *rapid.T) *rich {
	rows := rapid.IntRange(0, 5).Draw(t, "rows")
	r := &rich{
		Energy: rapid.SliceOfN(rapid.Float32(), rows, rows).Draw(t, "energy"),
		Corner: rapid.SliceOfN(rapid.Make[[3]int16](), rows, rows).Draw(t, "corner"),
		Hits:   drawList(t, rows, rapid.Uint16()), Paths: drawList(t, rows, rapid.Make[[2]float64]()),
		Field: rapid.Float32().Draw(t, "field"), Offset: rapid.Int8().Draw(t, "offset"), Total: rapid.Uint64().Draw(t, "total"),
		Laser: rapid.Bool().Draw(t, "laser"), Label: rapid.String().Draw(t, "label"),
	}
	r.Extra.ID = rapid.SliceOfN(rapid.Uint64(), 0, 4).Draw(t, "id")
	return r
})

func someClusters(n int) *tpcdata.Clusters {
	c := &tpcdata.Clusters{
		Sector: make([]uint8, n), Row: make([]uint8, n), Time: make([]uint32, n), Pad: make([]uint16, n), SigmaTime: make([]uint8, n),
		SigmaPad: make([]uint8, n), QMax: make([]uint16, n), QTot: make([]uint16, n), Flags: make([]uint8, n),
	}
	for i := range n {
		c.Time[i], c.QTot[i] = uint32(64*i), uint16(i+n)
	}
	return c
}

func clusters(n int) dpltest.Value { return dpltest.In("TPC/CLUSTERS", someClusters(n)) }

type fataler interface {
	Helper()
	Fatal(...any)
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func writerConfig(folder outfile.Folder, sample dpltest.Value, options ...string) dpltest.Config {
	return dpltest.Config{
		Options: options, Inputs: map[string]string{"data": "*/*"}, Wired: []dpltest.Value{sample},
		Run: dpl.Run{Output: folder, Provenance: map[string]string{"started": "noon"}},
	}
}

// verdict is what the supervisor would record of a timeframe.
func verdict(number int) scheduler.Verdict {
	n := uint32(number)
	return scheduler.Verdict{
		Number: n, Outcome: scheduler.Completed, Triggers: []port.Trigger{{Orbit: n, BunchCrossing: 7, Type: 4}},
		Identity: port.Identity{Run: 5, Counter: 10 * n, FirstOrbit: 32 * n, CreatedMs: 1e12 + uint64(n), Source: "a.tf"},
	}
}

func writeLedger(t fataler, run dpl.Run, verdicts ...scheduler.Verdict) {
	t.Helper()
	run.Output.Overwrite = true
	table, err := ledger.Open(run.Output, run.Provenance)
	check(t, err)
	check(t, table.Write(verdicts))
}

// save leaves a folder as a run would in which each timeframe has these values.
func save(t fataler, config dpltest.Config, timeframes ...[]dpltest.Value) {
	t.Helper()
	device, err := dpltest.Start(background, writerDevice, config)
	check(t, err)
	var verdicts []scheduler.Verdict
	for i, values := range timeframes {
		_, err := device.Process(background, values...)
		check(t, err)
		verdicts = append(verdicts, verdict(i+1))
	}
	_, err = device.Finish(background)
	check(t, errors.Join(err, device.Close()))
	writeLedger(t, config.Run, verdicts...)
}

// saveClusters writes a file for each timeframe, with the given numbers of clusters.
func saveClusters(t testing.TB, counts ...int) (dir string) {
	var timeframes [][]dpltest.Value
	for _, n := range counts {
		timeframes = append(timeframes, []dpltest.Value{clusters(n)})
	}
	dir = t.TempDir()
	save(t, writerConfig(outfile.Folder{Dir: dir}, clusters(0), "file-size=1"), timeframes...)
	return dir
}

// replayAll returns the timeframes that the reader gives, and all its reports of bad input and notes.
func replayAll(options ...string) (timeframes []*dpltest.Result, badInputs, notes string, err error) {
	device, err := dpltest.Start(background, readerDevice, dpltest.Config{Options: options, Memory: 64 << 20})
	if err != nil {
		return nil, "", "", err
	}
	for {
		result, err := device.Process(background)
		badInputs, notes = badInputs+strings.Join(result.BadInputs, "\n"), notes+strings.Join(result.Notes, "\n")
		if errors.Is(err, dpl.ErrEndOfStream) {
			return timeframes, badInputs, notes, device.Close()
		} else if err != nil {
			return nil, "", "", errors.Join(err, device.Close())
		}
		timeframes = append(timeframes, result)
	}
}

func names(t *testing.T, dir string) (files []string) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, strings.TrimPrefix(path, dir+"/"))
		}
		return err
	}))
	return files
}

func TestReplayGivesWhatWasSaved(t *testing.T) {
	newDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		dir := filepath.Join(newDir(), "odd [name]*")
		want := rapid.SliceOfN(rapid.OneOf(richValues, rapid.Just[*rich](nil)), 0, 4).Draw(t, "timeframes")
		timeframes := make([][]dpltest.Value, len(want))
		for i, value := range want {
			if value != nil {
				timeframes[i] = append(timeframes[i], dpltest.In("TST/RICH", value))
			}
		}
		folder := outfile.Folder{Dir: dir, Node: rapid.SampledFrom([]string{"", "epn-7"}).Draw(t, "node")}
		save(t, writerConfig(folder, dpltest.In("TST/RICH", &rich{}), "file-size="+rapid.SampledFrom([]string{"1", "2kB", "1GB"}).Draw(t, "size")), timeframes...)

		got, badInputs, notes, err := replayAll("input=" + dir)
		if err != nil || badInputs+notes != "" || len(got) != len(want) {
			t.Fatal(len(got), badInputs, notes, err)
		}
		for i, result := range got {
			saved := verdict(i + 1)
			diff := cmp.Diff(want[i], dpltest.Out[rich](result, "TST/RICH"), cmpopts.EquateEmpty()) +
				cmp.Diff(saved.Identity, result.Identity) + cmp.Diff(saved.Triggers, result.Triggers) + result.Failure
			if diff != "" {
				t.Fatal(diff)
			}
		}
	})
}

func TestLargeValuesAreCutIntoBatches(t *testing.T) {
	want := &rich{Hits: dpl.List[uint16]{Offsets: []int64{0}}, Paths: dpl.List[[2]float64]{Offsets: []int64{0}}}
	for row := range 300_000 {
		hits := row % 17
		if row == 1000 {
			hits = batchBytes/2 + 1
		}
		for hit := range hits {
			want.Hits.Values = append(want.Hits.Values, uint16(row+hit))
		}
		want.Energy, want.Corner = append(want.Energy, float32(row)), append(want.Corner, [3]int16{1, int16(row), 3})
		want.Paths.Values = append(want.Paths.Values, [2]float64{float64(row), 1})
		want.Hits.Offsets, want.Paths.Offsets = append(want.Hits.Offsets, int64(len(want.Hits.Values))), append(want.Paths.Offsets, int64(row+1))
	}
	dir, value := t.TempDir(), dpltest.In("TST/RICH", want)
	save(t, writerConfig(outfile.Folder{Dir: dir}, value), []dpltest.Value{value})

	file, err := openFile(filepath.Join(dir, "rich-000001.arrow"))
	check(t, err)
	defer file.close()
	var rows []int64
	check(t, file.eachBatch(func(_ int, batch arrow.RecordBatch) error {
		rows = append(rows, batch.NumRows())
		return nil
	}))
	if len(rows) != 5 || rows[0] != 1000 || rows[1] != 1 {
		t.Errorf("the batches have %d rows; want the long row alone, and the rest in three", rows)
	}
	got, _, _, err := replayAll("input=" + dir)
	check(t, err)
	if !reflect.DeepEqual(want, dpltest.Out[rich](got[0], "TST/RICH")) {
		t.Error("the replayed value differs")
	}
}

func someRich() *rich {
	r := &rich{
		Energy: []float32{1.5, -2}, Corner: [][3]int16{{1, 2, 3}, {-4, 5, 6}},
		Hits:  dpl.List[uint16]{Offsets: []int64{0, 0, 3}, Values: []uint16{7, 8, 9}},
		Paths: dpl.List[[2]float64]{Offsets: []int64{0, 1, 1}, Values: [][2]float64{{0.25, 4}}},
		Field: -5, Offset: -3, Total: 1 << 63, Laser: true, Label: "Pb–Pb",
	}
	r.Extra.ID = []uint64{42}
	return r
}
