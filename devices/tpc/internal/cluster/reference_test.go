package cluster

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/rawtest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// A row is one cluster, comparable with ==.
type row struct {
	Sector, Row         uint8
	Time                uint32
	Pad                 uint16
	SigmaTime, SigmaPad uint8
	QMax, QTot          uint16
	Flags               uint8
}

func rowsOf(c *tpcdata.Clusters) []row {
	rows := make([]row, c.Len())
	for i := range rows {
		rows[i] = row{c.Sector[i], c.Row[i], c.Time[i], c.Pad[i], c.SigmaTime[i], c.SigmaPad[i], c.QMax[i], c.QTot[i], c.Flags[i]}
	}
	return rows
}

func canonical(rows []row) []row {
	key := func(r row) (uint64, uint64) {
		return uint64(r.Sector)<<56 | uint64(r.Row)<<48 | uint64(r.Time)<<16 | uint64(r.Pad),
			uint64(r.SigmaTime)<<56 | uint64(r.SigmaPad)<<48 | uint64(r.QMax)<<32 | uint64(r.QTot)<<16 | uint64(r.Flags)
	}
	return slices.SortedFunc(slices.Values(rows), func(a, b row) int {
		aPlace, aShape := key(a)
		bPlace, bShape := key(b)
		return cmp.Or(cmp.Compare(aPlace, bPlace), cmp.Compare(aShape, bShape))
	})
}

type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

func requireRows(t reporter, what string, got, want []row) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s: cluster %d of %d (want %d) is\n%+v, want\n%+v", what, i, len(got), len(want), got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s: %d clusters, want %d", what, len(got), len(want))
	}
}

func referenceRows(t *testing.T, name string) []row {
	data, le := refdata.Read(t, name), binary.LittleEndian
	records := data[4*geometry.Sectors*geometry.Rows:]
	var rows []row
	for i := range geometry.Sectors * geometry.Rows {
		for range le.Uint32(data[4*i:]) {
			r := records[12*len(rows):]
			rows = append(rows, row{uint8(i / geometry.Rows), uint8(i % geometry.Rows), le.Uint32(r) & 0xFFFFFF,
				le.Uint16(r[4:]), r[6], r[7], le.Uint16(r[8:]), le.Uint16(r[10:]), r[3]})
		}
	}
	return rows
}

// referenceConfig reads a case's settings through the key tags, and so checks those too.
func referenceConfig(t testing.TB, name string) Config {
	var stored struct {
		Orbits, MaxTimeBin int
		GainMap            bool
		ClusterFinder      map[string]json.Number
	}
	if err := json.Unmarshal(refdata.Read(t, "tpc/"+name+"/settings.json"), &stored); err != nil {
		t.Fatal(err)
	}
	stored.ClusterFinder["overrideClusterizerFragmentLen"] = stored.ClusterFinder["fragmentLength"]
	config := Config{Settings: Settings{Orbits: stored.Orbits, Triggered: stored.MaxTimeBin == 0}, Wiring: rawtest.Wiring(t)}
	for field, value := range reflect.ValueOf(&config.Settings).Elem().Fields() {
		if _, key, ok := strings.Cut(field.Tag.Get("key"), "."); ok {
			if _, err := fmt.Sscan(string(stored.ClusterFinder[key]), value.Addr().Interface()); err != nil {
				t.Fatalf("%s: %v", key, err)
			}
		}
	}
	if stored.GainMap {
		var err error
		if config.Gain, err = ReadGain(refdata.Path(t, "tpc/"+name+"/gain.bin.zst")); err != nil {
			t.Fatal(err)
		}
	}
	return config
}

func mustFinder(t reporter, config Config) *Finder {
	finder, err := New(config)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return finder
}

// A referenceCase is raw data in some formats, with O2's clusters for it.
type referenceCase struct {
	name, raw, clusters string
	change              func(*Settings)
	losesBlocks         bool
}

var referenceCases = []referenceCase{
	{name: "tiny"}, {name: "pp"}, {name: "pbpb-small"}, {name: "long"}, {name: "late-dense"},
	{name: "thresholds"}, {name: "format1"}, {name: "limit"}, {name: "gain-noisy"},
	{name: "lost-pages", losesBlocks: true},
	{name: "krypton", raw: "pbpb-small"},
	{name: "gain-noisy", clusters: "-frag1000", change: func(s *Settings) { s.FragmentLength = 1000 }},
	{name: "gain-noisy", clusters: "-nofilter", change: func(s *Settings) { s.NoisyRate, s.NoisyRun = 0, 0 }},
}

func (c referenceCase) load(t *testing.T) (config Config, files []string, want []row) {
	config = referenceConfig(t, c.name)
	if c.change != nil {
		c.change(&config.Settings)
	}
	folder := "tpc/" + cmp.Or(c.raw, c.name)
	files, err := filepath.Glob(refdata.Path(t, folder+"/zs?.tf.zst"))
	if len(files) == 0 {
		t.Fatalf("no raw files: %v", err)
	}
	for i, file := range files {
		files[i] = folder + "/" + filepath.Base(file)
	}
	return config, files, referenceRows(t, "tpc/"+c.name+"/clusters"+c.clusters+".bin.zst")
}

func TestReferenceCases(t *testing.T) {
	for _, c := range referenceCases {
		t.Run(c.name+c.clusters, func(t *testing.T) {
			config, files, want := c.load(t)
			var first []row
			for _, file := range files {
				tf := rawtest.Read(t, file)[0]
				for variant := range 4 {
					config.Plain, config.Threads = variant%2 == 0, 1+variant/2*4
					what := fmt.Sprintf("%s, plain %t, %d threads", file, config.Plain, config.Threads)
					result, err := mustFinder(t, config).Find(t.Context(), tf.Payloads, tf.FirstOrbit)
					if err != nil {
						t.Fatal(err)
					}
					if len(result.Faults) > 0 != c.losesBlocks || slices.ContainsFunc(result.Faults, func(f zs.Fault) bool { return f.Kind != zs.LostBlock }) {
						t.Fatalf("%s: faults %v", what, result.Faults)
					}
					if first == nil {
						first = rowsOf(&result.Clusters)
						requireRows(t, what, canonical(first), want)
					}
					requireRows(t, what+", order", rowsOf(&result.Clusters), first)
				}
			}
		})
	}
}

func TestOneFinderTakesSeveralTimeframes(t *testing.T) {
	finder := mustFinder(t, Config{Settings: DefaultSettings(), Wiring: rawtest.Wiring(t), Threads: 2})
	timeframes := rawtest.Read(t, "tpc/three.tf.zst")
	for i, name := range []string{"pp", "tiny", "long"} {
		result, err := finder.Find(t.Context(), timeframes[i].Payloads, timeframes[i].FirstOrbit)
		if err != nil {
			t.Fatal(err)
		}
		requireRows(t, name, canonical(rowsOf(&result.Clusters)), referenceRows(t, "tpc/"+name+"/clusters.bin.zst"))
	}
}

func TestPageBeyondTheTriggeredLimit(t *testing.T) {
	tf := rawtest.Read(t, "tpc/limit/beyond.tf.zst")[0]
	result, err := mustFinder(t, referenceConfig(t, "limit")).Find(t.Context(), tf.Payloads, tf.FirstOrbit)
	if err != nil {
		t.Fatal(err)
	}
	if len(result.Faults) != 1 || result.Faults[0].Kind != zs.OutOfTime || result.Clusters.Len() == 0 {
		t.Errorf("%d clusters and faults %v, want the other pages' clusters and one page out of time", result.Clusters.Len(), result.Faults)
	}
}

func TestReferenceDigits(t *testing.T) {
	for _, name := range []string{"tiny", "gain-noisy"} {
		stored := slices.Collect(slices.Chunk(refdata.Read(t, "tpc/"+name+"/digits.bin.zst"), 10))
		slices.SortStableFunc(stored, func(a, b []byte) int { return slices.Compare(a[:2], b[:2]) })
		var want tpcdata.Digits
		for _, d := range stored {
			want.Sector, want.Row, want.Pad = append(want.Sector, d[0]), append(want.Row, d[1]), append(want.Pad, d[2])
			want.Time, want.Charge = append(want.Time, binary.LittleEndian.Uint32(d[4:])), append(want.Charge, binary.LittleEndian.Uint16(d[8:]))
		}
		config := referenceConfig(t, name)
		config.Threads = 3
		finder := mustFinder(t, config)
		for format := 2; format <= 4; format++ {
			tf := rawtest.Read(t, fmt.Sprintf("tpc/%s/zs%d.tf.zst", name, format))[0]
			var got tpcdata.Digits
			out := Output{Clusters: ClustersOnHeap(new(tpcdata.Clusters)), Digits: DigitsOnHeap(&got)}
			if err := finder.Run(t.Context(), finder.Index(tf.Payloads, tf.FirstOrbit), out); err != nil {
				t.Fatal(err)
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s, format %d: the %d digits differ from the %d stored", name, format, got.Len(), want.Len())
			}
		}
	}
}

func TestDefaultsAreThoseOfO2(t *testing.T) {
	want := referenceConfig(t, "pp").Settings
	want.Orbits = geometry.MaxOrbits
	if got := DefaultSettings(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestReadGainNamesAWrongFile(t *testing.T) {
	for name, content := range map[string]string{"empty": "", "text": "1.0 1.0\r\n", "zstd": "\x28\xb5\x2f\xfd\x04\x00\xff\xff\xff"} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadGain(path); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "gain map") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
