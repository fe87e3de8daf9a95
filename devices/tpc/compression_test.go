package tpc

import (
	"errors"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
)

func processOnce(t *testing.T, definition dpl.Definition, options []string, values ...dpltest.Value) *dpltest.Result {
	t.Helper()
	device, err := dpltest.Start(t.Context(), definition, dpltest.Config{Options: options, Threads: 2})
	cctest.Check(t, err)
	result, err := device.Process(t.Context(), values...)
	cctest.Check(t, errors.Join(err, device.Close()))
	return result
}

func decompressedRows(result *dpltest.Result) []cctest.Cluster {
	return cctest.Rows(dpltest.Out[tpcdata.Clusters](result, "TPC/CLUSTERS"))
}

func TestCompressorLosesOnlyWhatItIsAskedTo(t *testing.T) {
	clusters := cctest.Clusters(t, "pp/clusters")
	triggers := &tpcdata.Triggers{Orbit: []uint32{7}, BunchCrossing: []uint16{55}, Type: []uint8{4}}
	roundTrip := func(options ...string) (map[string]int64, []cctest.Cluster) {
		compressed := processOnce(t, compressorDevice(), append(options, "bz=-5.00668", "orbits=2"),
			dpltest.In("TPC/CLUSTERS", cctest.Table(clusters)), dpltest.In("TPC/TRACKHITS", cctest.Tracks(t, "pp")), dpltest.In("TPC/TRIGGERS", triggers))
		decoded := processOnce(t, decompressorDevice(), nil, compressed.Values...)
		rows := decompressedRows(decoded)
		if got := dpltest.Out[tpcdata.Triggers](decoded, "TPC/TRIGGERS"); !reflect.DeepEqual(got, triggers) || decoded.Counts["clusters"] != int64(len(rows)) {
			t.Errorf("the triggers are %+v and the counts %v", got, decoded.Counts)
		}
		return compressed.Counts, rows
	}

	counts, rows := roundTrip()
	cctest.Same(t, rows, clusters)
	if len(counts) != 1 || counts["attached_clusters"] == 0 {
		t.Errorf("by default the counts are %v", counts)
	}
	counts, rows = roundTrip("charge-bits=4", "width-bits=3", "rejection=1")
	cctest.Same(t, rows, cctest.Clusters(t, "pp/decompressed"))
	if counts["attached_clusters"] != 23468 || counts["dropped_junk_clusters"] != 4356 || counts["rounded_charges"] == 0 || counts["rounded_widths"] == 0 {
		t.Errorf("with O2's settings the counts are %v", counts)
	}
}

func TestCompressorFailsATimeframeThatItCannotStore(t *testing.T) {
	late := dpltest.In("TPC/CLUSTERS", cctest.Table([]cctest.Cluster{{Time: 1 << 24}}))
	if result := processOnce(t, compressorDevice(), []string{"bz=0", "orbits=2"}, late); !strings.Contains(result.Failure, "cannot hold") {
		t.Errorf("the result is %+v", result.Result)
	}
}

func TestCompressorRecordsAnEmptyTriggeredTimeframe(t *testing.T) {
	result := processOnce(t, compressorDevice(), []string{"bz=2", "orbits=2", "triggered=true"}, dpltest.In("TPC/CLUSTERS", &tpcdata.Clusters{}))
	if c := compressedOf(result); c.Bz != 2 || c.MaxTimeBin != 0 || len(decompressedRows(processOnce(t, decompressorDevice(), nil, result.Values...))) != 0 {
		t.Errorf("the field is %v and the length %d", c.Bz, c.MaxTimeBin)
	}
}

func TestDecompressorReportsDamage(t *testing.T) {
	columns := cctest.Columns(t, "cc-damaged/cc")
	result := processOnce(t, decompressorDevice(), nil, dpltest.In("TPC/COMPCLUSTERS", columns))
	cctest.Same(t, decompressedRows(result), cctest.Clusters(t, "cc-damaged/decompressed"))
	if len(result.Damage) != 1 || !maps.Equal(result.Counts, map[string]int64{"clusters": 24206, "lost_clusters": 32340 - 24206}) {
		t.Errorf("the result is %+v", result.Result)
	}

	columns.Residuals.RowDiff[9] = 200
	if result := processOnce(t, decompressorDevice(), nil, dpltest.In("TPC/COMPCLUSTERS", columns)); !strings.Contains(result.Failure, "corrupt") {
		t.Errorf("the result is %+v", result.Result)
	}
}
