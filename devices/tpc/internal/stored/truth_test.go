package stored

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cluster"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/track"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/outfile"
)

func TestRightHitsDoNotExcuseAWrongFit(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	config, dir, threads := sim.PP(), t.TempDir(), runtime.GOMAXPROCS(0)
	folder, err := sim.NewFolder(outfile.Folder{Dir: dir}, config)
	must(err)
	must(folder.Write(t.Context(), 1, new(sim.Totals)))
	truth, truthErr := sim.ReadTruth(dir, 1)
	raw, rawErr := tffile.ReadFile(dir + "/" + sim.RawFile(1))
	finder, err := cluster.New(cluster.Config{Settings: cluster.DefaultSettings(), Wiring: config.Wiring, Threads: threads})
	must(errors.Join(truthErr, rawErr, err))
	var payloads []zs.Payload
	for _, block := range raw[0].Blocks {
		if block.Link != tffile.MarkLink() {
			payloads = append(payloads, zs.Payload{Data: block.Payload})
		}
	}
	found, err := finder.Find(t.Context(), payloads, raw[0].FirstOrbit)
	must(err)
	var tracker track.Tracker
	must(tracker.Find(t.Context(), track.Timeframe{Clusters: &found.Clusters, DriftMap: drift.Nominal(), Bz: float32(config.Bz)}, threads))

	for want, spoil := range map[string]func(tracks *tpcdata.FittedTracks, i int){
		"<nil>":           func(*tpcdata.FittedTracks, int) {},
		"is not a number": func(tracks *tpcdata.FittedTracks, i int) { tracks.QPt[i] = float32(math.NaN()) },
		"is not positive": func(tracks *tpcdata.FittedTracks, i int) { tracks.Covariance[i][0] *= -1 },
		"start where their particle": func(tracks *tpcdata.FittedTracks, i int) {
			tracks.Sector[i] = (tracks.Sector[i] + 1) % geometry.Sectors
		},
		"pulls must have": func(tracks *tpcdata.FittedTracks, i int) { tracks.Y[i]++ },
	} {
		tracks := tracker.Tracks()
		for i := range tracks.Len() {
			spoil(tracks, i)
		}
		var c Comparison
		c.hits.Add(truth, &found.Clusters)
		c.tracks.Add(truth, &found.Clusters, tracks)
		if err := c.Judge(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		_, err := json.Marshal(c.Figures()) // for the report of the failure
		must(err)
	}
}
