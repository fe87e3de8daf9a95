package rootio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func open(tb testing.TB, data []byte) *File {
	tb.Helper()
	f, err := Open(bytes.NewReader(data), int64(len(data)))
	check(tb, err)
	return f
}

func payload[T any](t *testing.T, name string) (value T) {
	t.Helper()
	check(t, open(t, refdata.Read(t, "ccdb/"+name)).Get("ccdb_object", &value))
	return value
}

type calDet struct {
	Name     string `root:"mName"`
	Subset   uint8  `root:"mPadSubset"`
	Chambers []struct {
		Values []float32 `root:"mData"`
	} `root:"mData"`
}

func (c calDet) sector(sector int) []float32 {
	return slices.Concat(c.Chambers[sector].Values, c.Chambers[36+sector].Values)
}

type field struct {
	Solenoid float32 `root:"mL3Current"`
	Dipole   float64 `root:"mDipoleCurrent"`
}

func TestReadsProductionConditions(t *testing.T) {
	gains, sum := payload[calDet](t, "snapshot/TPC/Calib/PadGainFull/snapshot.root"), crc32.NewIEEE()
	for sector := range 36 {
		check(t, binary.Write(sum, binary.LittleEndian, gains.sector(sector)))
	}
	type run struct {
		Class   string `root:",class"`
		Orbits  int    `root:"mNHBFPerTF"`
		Absent  int    `root:"mAbsent,optional"`
		Readout struct {
			Bits uint32 `root:"v"`
		} `root:"mDetsReadout"`
	}
	var headers map[string]string
	check(t, open(t, refdata.Read(t, "ccdb/snapshot/CTP/Calib/OrbitReset/snapshot.root")).Get("ccdb_meta", &headers))
	got := fmt.Sprintf("%s %d %x %v %v %v %s", gains.Name, gains.Subset, sum.Sum32(),
		payload[field](t, "snapshot/GLO/Config/GRPMagField/snapshot.root"),
		payload[run](t, "snapshot/GLO/Config/GRPECS/snapshot.root"),
		payload[[]int64](t, "snapshot/CTP/Calib/OrbitReset/snapshot.root"), headers["Valid-Until"])
	const want = "GainMap 0 ec009944 {-30000 -6000} {o2::parameters::GRPECSObject 128 0 {131071}} [1546300800000000] 1546301200000"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestReadsBothVersionsOfROOT(t *testing.T) {
	for _, dir := range []string{"root632/", "root640/"} {
		if got := payload[field](t, dir+"ccdb_GRPMagField.root"); got != (field{-30000.5, -6000.25}) {
			t.Errorf("%s: %v", dir, got)
		}
		named := payload[map[string]calDet](t, dir+"ccdb_CalDetMap.root")
		for _, values := range []calDet{payload[calDet](t, dir+"ccdb_CalDet.root"), named["Noise"], named["Pedestals"]} {
			if got, want := values.sector(35)[14559], 0.5+float32((14560*36-1)%1021)/1024; got != want || values.Subset != 0 {
				t.Errorf("%s: got %v in subset %d, want %v", dir, got, values.Subset, want)
			}
		}
	}
}

func TestGetNamesWhatIsWrong(t *testing.T) {
	data := refdata.Read(t, "ccdb/root640/ccdb_CalDet.root")
	f, small := open(t, data), open(t, data)
	small.MaxBytes = 1000
	for want, err := range map[string]error{
		`object "other" not found`:      f.Get("other", new(field)),
		"has no member mL3Current":      f.Get("ccdb_object", new(field)),
		"CalDet<float> where a slice":   f.Get("ccdb_object", new([]int64)),
		"exceeds the limit of 1000":     small.Get("ccdb_object", new(calDet)),
		"file is cut off at byte 4000 ": open(t, data[:4000]).Get("ccdb_object", new(calDet)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// requireEntries reads a tree of testdata/make.C.
func requireEntries(t *testing.T, f *File) {
	t.Helper()
	tree, err := f.Tree("tree")
	check(t, err)
	if tree.Entries != 300 {
		t.Fatalf("%d entries", tree.Entries)
	}
	for i := range 300 {
		want := be.AppendUint32(nil, uint32(i))
		number, err := tree.Branches["number"].Entry(int64(i))
		check(t, err)
		values, err := tree.Branches["values"].Entry(int64(i))
		check(t, err)
		if !bytes.Equal(number, want) || !bytes.Equal(values, bytes.Repeat(want, i%5)) {
			t.Fatalf("entry %d is %x, %x", i, number, values)
		}
	}
}

func TestReadsEachCompressionAndNoticesChanges(t *testing.T) {
	for name, letters := range map[string]string{"zlib": "ZL", "xz": "XZ", "lz4": "L4", "zstd": "ZS"} {
		data := refdata.ReadFile(t, "testdata/"+name+".root")
		f := open(t, data)
		requireEntries(t, f)
		var halves []float32
		check(t, f.Get("halves", &halves))
		key, err := f.Key("halves")
		check(t, err)
		chunk := data[int(key.at)+key.keyBytes:][:key.recordBytes-key.keyBytes]
		if !slices.Equal(halves, slices.Repeat([]float32{0.5}, 1000)) || string(chunk[:2]) != letters {
			t.Errorf("%s: %d values from %q", name, len(halves), chunk[:2])
		}
		chunk[len(chunk)-3] ^= 0x40
		if err := f.Get("halves", &halves); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestUnclosedFileKeepsTheBasketsInsideItsTree(t *testing.T) {
	f := open(t, refdata.ReadFile(t, "testdata/unclosed.root"))
	if requireEntries(t, f); !errors.Is(f.Damage, ErrUnclosed) {
		t.Errorf("damage: %v", f.Damage)
	}
}

func TestCorruptTreeRecordLeavesTheBaskets(t *testing.T) {
	data := refdata.ReadFile(t, "testdata/zlib.root")
	key, err := open(t, data).Key("tree")
	check(t, err)
	data[int(key.at)+key.recordBytes-20] ^= 1
	f := open(t, data)
	if requireEntries(t, f); !errors.Is(f.Damage, ErrCorrupt) {
		t.Errorf("damage: %v", f.Damage)
	}
}

func FuzzFile(f *testing.F) {
	paths, err := filepath.Glob("testdata/*.root")
	check(f, err)
	for _, path := range paths {
		f.Add(refdata.ReadFile(f, path))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Open(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		file.MaxBytes = 1 << 20
		_ = file.Get("halves", new([]float32))
		tree, err := file.Tree("tree")
		if err != nil {
			return
		}
		for _, branch := range tree.Branches {
			for _, entry := range []int64{0, 1, branch.Entries() - 1} {
				if _, err := branch.Entry(entry); err != nil && !IsDamage(err) {
					t.Fatalf("an unnamed error: %v", err)
				}
			}
		}
	})
}

// FuzzObjects changes decompressed records, which FuzzFile seldom gets past the checksums.
func FuzzObjects(f *testing.F) {
	file := open(f, refdata.ReadFile(f, "testdata/zlib.root"))
	classes, err := file.keyAt(file.header.classesAt)
	check(f, err)
	tree, err := file.Key("tree")
	check(f, err)
	classesBody, err := file.Bytes(classes)
	check(f, err)
	treeBody, err := file.Bytes(tree)
	check(f, err)
	f.Add(classesBody, treeBody, "TTree")
	f.Add(classesBody, []byte{0, 0, 0, 1, 1, 'a', 0, 0, 0, 1, 0, 0, 0, 7}, "map<string,vector<int> >")
	f.Fuzz(func(t *testing.T, classesBody, body []byte, class string) {
		data := slices.Concat(make([]byte, classes.keyBytes), classesBody, body)
		record := func(at, keyBytes, size int) Key {
			return Key{Class: class, PlainBytes: size, at: int64(at - keyBytes), keyBytes: keyBytes, recordBytes: keyBytes + size}
		}
		file := &File{MaxBytes: 1 << 20, source: bytes.NewReader(data), size: int64(len(data))}
		err := file.readClasses(record(classes.keyBytes, classes.keyBytes, len(classesBody)))
		if err == nil {
			err = file.readTree(&Tree{Branches: map[string]*Branch{}}, record(len(data)-len(body), tree.keyBytes, len(body)))
		}
		if err != nil && !IsDamage(err) {
			t.Fatalf("an unnamed error: %v", err)
		}
	})
}
