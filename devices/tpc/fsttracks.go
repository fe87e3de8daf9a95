package tpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/batches"
	"github.com/driftline-dpl/driftline/outfile"
)

const (
	// fstSignal pions are embedded in each collision.
	fstSignal            = 20
	leastTrackEfficiency = 0.97
	mostFakes            = 0.03
	mostClones           = 0.005
	leastPull, mostPull  = 0.8, 1.3
)

// trackChecks has the outcome of the way from raw data through a CTF to clusters and tracks.
type trackChecks struct {
	Returned     int        `json:"clusters_returned_by_ctf"`
	Signal       float64    `json:"signal_efficiency"`
	Background   float64    `json:"background_efficiency"`
	Fakes        float64    `json:"fake_rate"`
	Clones       float64    `json:"clone_rate"`
	PtResolution float64    `json:"pt_resolution"`
	Pulls        [5]float64 `json:"pull_widths"`
}

// storeAndTrack runs the online workflow on the raw data, and the async one on its CTF.
func (t *fullSystemTest) storeAndTrack(ctx context.Context, overwrite bool) error {
	ctfDir, tracksDir := filepath.Join(filepath.Dir(t.outDir), "ctf"), filepath.Join(filepath.Dir(t.outDir), "tracks")
	if _, err := runWorkflow(ctx, "tpc-sync", ctfDir, overwrite, append(t.rawFlags(), fmt.Sprint("--bz=", t.config.Bz))...); err != nil {
		return fmt.Errorf("tpc-sync on %s: %w", t.rawDir, err)
	}
	if _, err := runWorkflow(ctx, "tpc-async", tracksDir, overwrite, "--input="+ctfDir); err != nil {
		return fmt.Errorf("tpc-async on %s: %w", ctfDir, err)
	}
	if err := t.checkTracks(tracksDir); err != nil {
		return fmt.Errorf("the files in %s: %w", tracksDir, err)
	}
	return nil
}

// checkTracks compares the clusters in a folder with those of tpc-clusters, and its tracks with the truth.
func (t *fullSystemTest) checkTracks(dir string) error {
	var score sim.Score
	async := fullSystemTest{outDir: dir}
	for number := 1; number <= fstTimeframes; number++ {
		want, wantErr := t.storedClusters(number)
		got, gotErr := async.storedClusters(number)
		tracks, tracksErr := storedTracks(dir, number)
		truth, truthErr := sim.ReadTruth(t.rawDir, number)
		if err := errors.Join(wantErr, gotErr, tracksErr, truthErr); err != nil {
			return err
		}
		if err := sameClusters(got, want); err != nil {
			return fmt.Errorf("timeframe %d did not come back from its CTF: %w", number, err)
		}
		t.checks.Returned += got.Len()
		tracks.Bz, tracks.DriftVelocity = float32(t.config.Bz), geometry.NominalDrift().Velocity
		score.Add(truth, got, tracks)
	}
	return t.checks.judge(&score)
}

func (c *trackChecks) judge(score *sim.Score) error {
	c.Signal, c.Background, c.PtResolution = score.Signal.Share(), score.Background.Share(), score.PtError.RMS()
	c.Fakes, c.Clones = float64(score.Fakes)/float64(max(score.Tracks, 1)), float64(score.Clones)/float64(max(score.All().Found, 1))
	for i := range c.Pulls {
		c.Pulls[i] = score.Pulls[i].RMS()
	}
	fmt.Printf("All %s clusters came back from the CTF unchanged.\n", humanize.Comma(int64(c.Returned)))
	fmt.Printf("Tracking efficiency is %.1f %% of %s signal particles and %.1f %% of %s in the background, with %.2f %% fakes and %.2f %% clones.\n",
		100*c.Signal, humanize.Comma(int64(score.Signal.Findable)), 100*c.Background, humanize.Comma(int64(score.Background.Findable)), 100*c.Fakes, 100*c.Clones)
	fmt.Printf("The pT resolution is %.1f %%. The pulls of y, z, sin φ, tgl and q/pT have widths of %.2f.\n", 100*c.PtResolution, c.Pulls)
	if min(c.Signal, c.Background) < leastTrackEfficiency || c.Fakes > mostFakes || c.Clones > mostClones ||
		slices.Min(c.Pulls[:]) < leastPull || slices.Max(c.Pulls[:]) > mostPull {
		return fmt.Errorf("the tracks miss the truth: they need an efficiency of %g %%, at most %g %% fakes and %g %% clones, and pulls from %g to %g",
			100*leastTrackEfficiency, 100*mostFakes, 100*mostClones, leastPull, mostPull)
	}
	return nil
}

// sameClusters returns an error unless two tables differ only in the order within their pad rows.
func sameClusters(got, want *tpcdata.Clusters) error {
	if !slices.Equal(got.Sector, want.Sector) || !slices.Equal(got.Row, want.Row) {
		return fmt.Errorf("its %d clusters do not fill the pad rows as the %d from the raw data do", got.Len(), want.Len())
	}
	type packed struct{ position, rest uint64 }
	sorted := func(c *tpcdata.Clusters, first, end int) []packed {
		rows := make([]packed, 0, end-first)
		for i := first; i < end; i++ {
			rows = append(rows, packed{
				uint64(c.Time[i])<<16 | uint64(c.Pad[i]),
				uint64(c.QTot[i])<<40 | uint64(c.QMax[i])<<24 | uint64(c.SigmaTime[i])<<16 | uint64(c.SigmaPad[i])<<8 | uint64(c.Flags[i]),
			})
		}
		slices.SortFunc(rows, func(a, b packed) int { return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.rest, b.rest)) })
		return rows
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for next := 0; next < got.Len(); {
		first := next
		for next < got.Len() && got.Row[next] == got.Row[first] && got.Sector[next] == got.Sector[first] {
			next++
		}
		end := next
		group.Go(func() error {
			if !slices.Equal(sorted(got, first, end), sorted(want, first, end)) {
				return fmt.Errorf("the clusters of sector %d, row %d have changed", got.Sector[first], got.Row[first])
			}
			return nil
		})
	}
	return group.Wait()
}

// storedTracks reads the columns of a timeframe's tracks that [sim.Score] needs.
func storedTracks(dir string, number int) (*tpcdata.FittedTracks, error) {
	paths, err := outfile.Folder{Dir: dir}.Glob("tracks*.arrow")
	tracks := &tpcdata.FittedTracks{Clusters: tpcdata.ClusterList{Offsets: []int64{0}}}
	return tracks, errors.Join(err, batches.Each(paths, func(column batches.Columns) {
		if column("tf").(*array.Uint32).Value(0) != uint32(number) {
			return
		}
		tracks.Sector = append(tracks.Sector, column("sector").(*array.Uint8).Values()...)
		for name, to := range map[string]*[]float32{
			"x": &tracks.X, "y": &tracks.Y, "z": &tracks.Z, "sin_phi": &tracks.SinPhi, "tgl": &tracks.Tgl, "q_pt": &tracks.QPt, "time": &tracks.Time,
		} {
			*to = append(*to, column(name).(*array.Float32).Values()...)
		}
		covariances, lists := column("covariance").(*array.FixedSizeList), column("clusters").(*array.LargeList)
		for row := range lists.Len() {
			first, end := covariances.ValueOffsets(row)
			tracks.Covariance = append(tracks.Covariance, [15]float32(covariances.ListValues().(*array.Float32).Values()[first:end]))
			first, end = lists.ValueOffsets(row)
			tracks.Clusters.Values = append(tracks.Clusters.Values, lists.ListValues().(*array.Uint32).Values()[first:end]...)
			tracks.Clusters.Offsets = append(tracks.Clusters.Offsets, int64(len(tracks.Clusters.Values)))
		}
	}))
}
