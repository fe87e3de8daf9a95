package ctf

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/outfile"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// referenceFile reads a file of the CTF reference data, which may be stored compressed.
func referenceFile(tb testing.TB, name string) []byte {
	if _, err := os.Stat(refdata.Path(tb, "ctf/"+name)); err != nil {
		name += ".zst"
	}
	return refdata.Read(tb, "ctf/"+name)
}

func open(tb testing.TB, data []byte) *Reader {
	tb.Helper()
	r, err := NewReader(bytes.NewReader(data), int64(len(data)))
	check(tb, err)
	return r
}

// decode decodes an entry into columns that are not zeroed.
func decode(r *Reader, number int64) (*Entry, *tpcdata.Compressed, error) {
	e, err := r.Entry(number)
	if err != nil || e.Detectors&TPC == 0 {
		return e, nil, err
	}
	c := tpcdata.NewCompressed(e.Size)
	cctest.EachColumn(c, func(_ string, column reflect.Value) {
		for i := range min(column.Len(), 1000) {
			column.Index(column.Len() - 1 - i).SetUint(0xa5)
		}
	})
	return e, c, r.Decode(e, c)
}

func requireEqual(tb testing.TB, got, want *tpcdata.Compressed) {
	tb.Helper()
	wanted := map[string]any{}
	cctest.EachColumn(want, func(name string, column reflect.Value) { wanted[name] = column.Interface() })
	cctest.EachColumn(got, func(name string, column reflect.Value) {
		want := reflect.ValueOf(wanted[name])
		if column.Len()+want.Len() > 0 && !reflect.DeepEqual(column.Interface(), want.Interface()) {
			tb.Fatalf("column %s differs", name)
		}
	})
	if got.Mode != want.Mode || got.Bz != want.Bz || got.MaxTimeBin != want.MaxTimeBin {
		tb.Fatalf("mode, field and length are %v %v %v, want %v %v %v", got.Mode, got.Bz, got.MaxTimeBin, want.Mode, want.Bz, want.MaxTimeBin)
	}
}

// sample makes a timeframe of about 2n clusters with skewed values.
func sample(n int, seed uint64) *tpcdata.Compressed {
	c := tpcdata.NewCompressed(tpcdata.CompressedSize{Tracks: n / 50, Attached: n, Residuals: n - n/50, Unattached: n, Rows: 152, Triggers: 3})
	random := rand.New(rand.NewPCG(seed, 0))
	cctest.EachColumn(c, func(_ string, column reflect.Value) {
		for i := range column.Len() {
			column.Index(i).SetUint(uint64(min(random.ExpFloat64()*4, 127)))
		}
	})
	c.Triggers.Type = []uint8{1, 2, 4}
	c.Mode, c.Bz, c.MaxTimeBin = 6, -5.00668, 14257
	return c
}

func header(counter int) Header {
	return Header{Run: 553185, CreatedMs: 1720000000000 + uint64(counter), FirstOrbit: 32 * uint32(counter), Counter: uint32(counter)}
}

func encode(tb testing.TB, counter int, c *tpcdata.Compressed) *Coded {
	tb.Helper()
	coded := &Coded{}
	check(tb, coded.Encode(header(counter), c, 2))
	return coded
}

func newWriter(dir string) *Writer { return &Writer{Folder: outfile.Folder{Dir: dir}, Host: "node"} }

// writeFile writes timeframes, counted from 1, and returns the file's path.
func writeFile(tb testing.TB, timeframes ...*tpcdata.Compressed) string {
	tb.Helper()
	w := newWriter(tb.TempDir())
	for i, c := range timeframes {
		_, err := w.Write(encode(tb, i+1, c))
		check(tb, err)
	}
	check(tb, w.Close())
	return filepath.Join(w.Folder.Dir, "o2_ctf_run00553185_orbit0000000032_tf0000000001_node.root")
}
