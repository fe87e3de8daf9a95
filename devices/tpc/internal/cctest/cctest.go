// Package cctest loads O2's reference results for tests of cluster compression.
package cctest

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// Check ends the test on an error.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// next reads count values.
func next[T any](tb testing.TB, data *[]byte, count int) []T {
	values := make([]T, count)
	size, err := binary.Decode(*data, binary.LittleEndian, values)
	Check(tb, err)
	*data = (*data)[size:]
	return values
}

// EachColumn visits the columns of all tables with their names in O2.
func EachColumn(c *tpcdata.Compressed, visit func(name string, column reflect.Value)) {
	for _, table := range reflect.ValueOf(c).Elem().Fields() {
		if table.Kind() == reflect.Struct {
			for field, column := range table.Fields() {
				visit(field.Tag.Get("arrow"), column)
			}
		}
	}
}

// Columns loads the output of O2's compressor from a folder such as "pp/cc".
func Columns(tb testing.TB, dir string) *tpcdata.Compressed {
	var counters struct {
		NTracks, NAttachedClusters, NUnattachedClusters, NAttachedClustersReduced, NSliceRows int

		NComppressionModes uint8
		SolenoidBzBits     uint32
		MaxTimeBin         int32
	}
	Check(tb, json.Unmarshal(refdata.Read(tb, "tpc/"+dir+"/counters.json"), &counters))
	c := tpcdata.NewCompressed(tpcdata.CompressedSize{
		Tracks: counters.NTracks, Attached: counters.NAttachedClusters, Residuals: counters.NAttachedClustersReduced,
		Unattached: counters.NUnattachedClusters, Rows: counters.NSliceRows,
	})
	c.Mode, c.Bz, c.MaxTimeBin = counters.NComppressionModes, math.Float32frombits(counters.SolenoidBzBits), counters.MaxTimeBin
	EachColumn(c, func(name string, column reflect.Value) {
		if column.Len() > 0 {
			_, err := binary.Decode(refdata.Read(tb, "tpc/"+dir+"/"+name+".bin.zst"), binary.LittleEndian, column.Interface())
			Check(tb, err)
		}
	})
	return c
}

// Tracks loads the output of O2's tracker for a case.
func Tracks(tb testing.TB, name string) *tpcdata.Tracks {
	type track struct {
		QPt         float32
		Hits, Flags uint16
	}
	type hit struct {
		Cluster                 uint32
		Sector, Row, Leg, State uint8
	}
	bit := func(word, mask uint32, value uint8) uint8 { return uint8(min(word&mask, 1)) * value }
	var t tpcdata.Tracks
	data := refdata.Read(tb, "tpc/"+name+"/tracks.bin.zst")
	for _, r := range next[track](tb, &data, int(next[uint32](tb, &data, 1)[0])) {
		t.QPt, t.Flags, t.HitCount = append(t.QPt, r.QPt), append(t.Flags, uint8(r.Flags)), append(t.HitCount, uint32(r.Hits))
	}
	for _, r := range next[hit](tb, &data, len(data)/8) {
		t.Hits.Cluster, t.Hits.Leg = append(t.Hits.Cluster, r.Cluster), append(t.Hits.Leg, r.Leg)
		t.Hits.Flags = append(t.Hits.Flags, bit(uint32(r.State), 0x60, tpcdata.HitRejected))
	}
	data = refdata.Read(tb, "tpc/"+name+"/attachment.bin.zst")
	for _, word := range next[uint32](tb, &data, len(data)/4) {
		owner := int32(word % (1 << 26))
		if word == 0 {
			owner = tpcdata.NoOwner
		}
		t.Owners.Track = append(t.Owners.Track, owner)
		t.Owners.Flags = append(t.Owners.Flags, bit(word, 1<<28, tpcdata.OwnerBestLeg)|bit(word, 1<<26, tpcdata.OwnerSteep))
	}
	return &t
}

// Cluster is a row of [tpcdata.Clusters].
type Cluster struct {
	Sector, Row         uint8
	Time                uint32
	Pad                 uint16
	SigmaTime, SigmaPad uint8
	QMax, QTot          uint16
	Flags               uint8
}

// Compare gives the canonical order.
func Compare(a, b Cluster) int {
	position := func(c Cluster) uint64 {
		return uint64(c.Sector)<<56 | uint64(c.Row)<<48 | uint64(c.Time)<<16 | uint64(c.Pad)
	}
	rest := func(c Cluster) uint64 {
		return uint64(c.SigmaTime)<<48 | uint64(c.SigmaPad)<<40 | uint64(c.QMax)<<24 | uint64(c.QTot)<<8 | uint64(c.Flags)
	}
	if order := cmp.Compare(position(a), position(b)); order != 0 {
		return order
	}
	return cmp.Compare(rest(a), rest(b))
}

// Rows returns the clusters one by one.
func Rows(c *tpcdata.Clusters) []Cluster {
	rows := make([]Cluster, c.Len())
	for i := range rows {
		rows[i] = Cluster{c.Sector[i], c.Row[i], c.Time[i], c.Pad[i], c.SigmaTime[i], c.SigmaPad[i], c.QMax[i], c.QTot[i], c.Flags[i]}
	}
	return rows
}

// Table is the inverse of [Rows].
func Table(rows []Cluster) *tpcdata.Clusters {
	n := len(rows)
	c := &tpcdata.Clusters{
		Sector: make([]uint8, n), Row: make([]uint8, n), Time: make([]uint32, n), Pad: make([]uint16, n),
		SigmaTime: make([]uint8, n), SigmaPad: make([]uint8, n), QMax: make([]uint16, n), QTot: make([]uint16, n), Flags: make([]uint8, n),
	}
	for i, r := range rows {
		c.Sector[i], c.Row[i], c.Time[i], c.Pad[i] = r.Sector, r.Row, r.Time, r.Pad
		c.SigmaTime[i], c.SigmaPad[i], c.QMax[i], c.QTot[i], c.Flags[i] = r.SigmaTime, r.SigmaPad, r.QMax, r.QTot, r.Flags
	}
	return c
}

// Clusters loads a file such as "pp/clusters".
func Clusters(tb testing.TB, name string) []Cluster {
	data := refdata.Read(tb, "tpc/"+name+".bin.zst")
	var rows []Cluster
	le := binary.LittleEndian
	for row, count := range next[uint32](tb, &data, geometry.Sectors*geometry.Rows) {
		for r := range slices.Chunk(data[:12*count], 12) {
			rows = append(rows, Cluster{
				uint8(row / geometry.Rows), uint8(row % geometry.Rows),
				le.Uint32(r) % (1 << 24), le.Uint16(r[4:]), r[6], r[7], le.Uint16(r[8:]), le.Uint16(r[10:]), r[3],
			})
		}
		data = data[12*count:]
	}
	return rows
}

// File lays clusters out as [Clusters] reads them, in the order given.
func File(rows []Cluster) []byte {
	le := binary.LittleEndian
	data := make([]byte, 4*geometry.Sectors*geometry.Rows)
	for _, r := range rows {
		count := data[4*(int(r.Sector)*geometry.Rows+int(r.Row)):]
		le.PutUint32(count, le.Uint32(count)+1)
		data = le.AppendUint16(le.AppendUint32(data, uint32(r.Flags)<<24|r.Time), r.Pad)
		data = le.AppendUint16(le.AppendUint16(append(data, r.SigmaTime, r.SigmaPad), r.QMax), r.QTot)
	}
	return data
}

// Failer is the part of a test that property tests have too.
type Failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Same ends the test unless got has the clusters of want, in any order.
func Same(t Failer, got, want []Cluster) {
	t.Helper()
	got, want = slices.SortedFunc(slices.Values(got), Compare), slices.SortedFunc(slices.Values(want), Compare)
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("cluster %d of %d is %+v, want %+v of %d", i, len(got), got[i], want[i], len(want))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("there are %d clusters, want %d", len(got), len(want))
	}
}
