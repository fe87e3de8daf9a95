package benchmark

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/dustin/go-humanize"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cluster"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/compress"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/stored"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/track"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/mllog"
	"github.com/driftline-dpl/driftline/outfile"
)

// mostOccupancy is over twice that of Pb-Pb. Beyond it, tracking promises no efficiency.
const mostOccupancy = 0.32

// A timeframe has an input, and the reference for each result that is made of it. Every timed run must give a
// reference's bits. A reference is made when it is first needed, and is itself checked by other means: clusters
// come from the plain Go path, tracks are compared with the truth, and what is encoded must decode to its input.
type timeframe struct {
	sim.Config
	name, dir string
	log       *mllog.Log
	// remarks are printed below the rows.
	remarks []string

	occupancy float64
	rawBytes  int64
	payloads  []zs.Payload
	found     *cluster.Result

	tracked, retracked lazy[tracks]
	encoded            lazy[encoded]
	file               lazy[string]
}

type tracks struct {
	Fitted *tpcdata.FittedTracks
	Hits   *tpcdata.Tracks
}

type encoded struct {
	columns *tpcdata.Compressed
	decoded *tpcdata.Clusters
}

// lazy is a value that is made once.
type lazy[T any] struct {
	value T
	err   error
	made  bool
}

func (l *lazy[T]) get(build func() (T, error)) (T, error) {
	if !l.made {
		l.value, l.err = build()
		l.made = true
	}
	return l.value, l.err
}

func cores() int { return runtime.GOMAXPROCS(0) }

func (t *timeframe) finder(threads int, plain bool) (*cluster.Finder, error) {
	settings := cluster.DefaultSettings()
	settings.Orbits = t.Orbits
	return cluster.New(cluster.Config{Settings: settings, Wiring: t.Wiring, Threads: threads, Plain: plain})
}

func (t *timeframe) findPlainly(ctx context.Context) error {
	finder, err := t.finder(cores(), true)
	if err != nil {
		return err
	}
	switch t.found, err = finder.Find(ctx, t.payloads, t.Identity(1).FirstOrbit); {
	case err != nil:
		return err
	case len(t.found.Faults) > 0:
		return t.found.Faults[0]
	case t.found.Clusters.Len() == 0:
		return errors.New("it has no clusters to time")
	}
	return nil
}

func (t *timeframe) toTrack(clusters *tpcdata.Clusters) track.Timeframe {
	return track.Timeframe{Clusters: clusters, DriftMap: drift.Nominal(), Bz: float32(t.Bz)}
}

func (t *timeframe) tracks(ctx context.Context) (tracks, error) {
	return t.tracked.get(func() (tracks, error) { return t.track(ctx, &t.found.Clusters, "Tracking") })
}

// asyncTracks are those of the decoded clusters, which have another order.
func (t *timeframe) asyncTracks(ctx context.Context, decoded *tpcdata.Clusters) (tracks, error) {
	return t.retracked.get(func() (tracks, error) {
		result, err := t.track(ctx, decoded, "Tracking after decoding")
		return tracks{Fitted: result.Fitted}, err
	})
}

func (t *timeframe) track(ctx context.Context, clusters *tpcdata.Clusters, what string) (tracks, error) {
	var tracker track.Tracker
	if err := tracker.Find(ctx, t.toTrack(clusters), cores()); err != nil {
		return tracks{}, err
	}
	result := tracks{tracker.Tracks(), tracker.Hits()}
	truth, err := sim.ReadTruth(t.rawDir(), 1)
	if err != nil {
		return tracks{}, err
	}
	var score sim.Score
	score.Add(truth, clusters, result.Fitted)
	all := score.All()
	remark := fmt.Sprintf("%s finds %.1f %% of %s findable particles", what, 100*all.Share(), humanize.Comma(int64(all.Findable)))
	// With few particles, one that is missed by chance would be below the floor.
	if t.occupancy > mostOccupancy || float64(all.Findable)*(1-mllog.LeastEfficiency) < 3 {
		t.log.Note(t.name, remark)
		t.remarks = append(t.remarks, remark+", which is not judged for this input.")
		return result, nil
	}
	if t.log.Efficiency(t.name, all.Share()); all.Share() < mllog.LeastEfficiency {
		return tracks{}, fmt.Errorf("%s, and must find %g %%", remark, 100*mllog.LeastEfficiency)
	}
	t.remarks = append(t.remarks, remark+".")
	return result, nil
}

func (t *timeframe) toEncode(tracks tracks) compress.Timeframe {
	return compress.Timeframe{Clusters: &t.found.Clusters, Tracks: tracks.Hits, Bz: float32(t.Bz), MaxTimeBin: int32(geometry.MaxTimeBin(t.Orbits))}
}

// newColumns returns room for a planned encoding, with the triggers.
func (t *timeframe) newColumns(encoding *compress.Encoding) *tpcdata.Compressed {
	columns := tpcdata.NewCompressed(encoding.Size())
	columns.Triggers = *like(&t.found.Triggers)
	t.copyTriggers(columns)
	return columns
}

func (t *timeframe) copyTriggers(to *tpcdata.Compressed) {
	copy(to.Triggers.Orbit, t.found.Triggers.Orbit)
	copy(to.Triggers.BunchCrossing, t.found.Triggers.BunchCrossing)
	copy(to.Triggers.Type, t.found.Triggers.Type)
}

func (t *timeframe) encoding(ctx context.Context) (encoded, error) {
	return t.encoded.get(func() (e encoded, _ error) {
		tracks, err := t.tracks(ctx)
		if err != nil {
			return e, err
		}
		var encoding compress.Encoding
		if err := encoding.Plan(t.toEncode(tracks), compress.Lossless(), cores()); err != nil {
			return e, err
		}
		e = encoded{t.newColumns(&encoding), like(&t.found.Clusters)}
		if _, err := encoding.Write(e.columns); err != nil {
			return e, err
		}
		if _, err := compress.Decode(e.decoded, e.columns, compress.DecodeSettings{}, cores()); err != nil {
			return e, err
		}
		if !stored.DigestOf(e.decoded).SameSet(stored.DigestOf(&t.found.Clusters)) {
			return e, errors.New("the clusters do not survive the track model")
		}
		return e, nil
	})
}

// ctfFile returns the path of a CTF with the timeframe.
func (t *timeframe) ctfFile(ctx context.Context) (string, error) {
	return t.file.get(func() (string, error) {
		e, err := t.encoding(ctx)
		if err != nil {
			return "", err
		}
		var coded ctf.Coded
		if err := coded.Encode(t.ctfHeader(1), e.columns, cores()); err != nil {
			return "", err
		}
		clusters := float64(e.columns.Len())
		t.remarks = append(t.remarks, fmt.Sprintf("The CTF has %.3f bytes per cluster, with nothing rounded or dropped, and %.1f %% of the clusters attached.",
			float64(coded.Bytes())/clusters, 100*float64(e.columns.Size().Attached)/clusters))
		return storeCTF(filepath.Join(t.dir, "ctf"), &coded)
	})
}

func (t *timeframe) ctfHeader(counter uint32) ctf.Header {
	return ctf.Header{Run: uint64(t.Identity(1).Run), FirstOrbit: t.Identity(1).FirstOrbit, Counter: counter}
}

// storeCTF writes the only file of a folder.
func storeCTF(dir string, coded *ctf.Coded) (path string, err error) {
	writer := ctf.Writer{Folder: outfile.Folder{Dir: dir}, Host: "bench"}
	if err := writer.Prepare(); err != nil {
		return "", err
	}
	_, err = writer.Write(coded)
	if err := errors.Join(err, writer.Close()); err != nil {
		return "", err
	}
	paths, err := writer.Folder.Glob("*.root")
	if len(paths) != 1 {
		return "", errors.Join(fmt.Errorf("%s has %d CTFs, not 1", dir, len(paths)), err)
	}
	return paths[0], nil
}
