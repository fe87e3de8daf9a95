package track

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cluster"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/compress"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/rawtest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// sample is a timeframe with its truth.
type sample struct {
	Timeframe
	Truth  *sim.Truth
	Orbits int
}

func simulated(tb testing.TB, config sim.Config) sample {
	tf, err := sim.Simulate(tb.Context(), config, 1)
	cctest.Check(tb, err)
	finder, err := cluster.New(cluster.Config{Settings: cluster.DefaultSettings(), Wiring: config.Wiring, Threads: 2})
	cctest.Check(tb, err)
	found, err := finder.Find(tb.Context(), rawtest.Payloads(tf.Payloads...), tf.FirstOrbit)
	cctest.Check(tb, err)
	driftMap, err := drift.Merge(geometry.NominalDrift(), drift.NominalSource, config.Distortions)
	cctest.Check(tb, err)
	return sample{Timeframe{Clusters: &found.Clusters, DriftMap: driftMap, Bz: float32(config.Bz)}, &tf.Truth, config.Orbits}
}

// reference loads the clusters of one of O2's cases.
func reference(tb testing.TB, name string, orbits int) sample {
	clusters := cctest.Table(cctest.Clusters(tb, name+"/clusters"))
	return sample{Timeframe: Timeframe{Clusters: clusters, DriftMap: drift.Nominal(), Bz: sim.NominalBz}, Orbits: orbits}
}

func referenceTruth(tb testing.TB, name string) *sim.Truth {
	data := refdata.Read(tb, "tpc/"+name+"/truth.bin.zst")
	records := make([]struct {
		Particle    uint32
		Sector, Row uint8
		PtMeV       uint16
		Pad, Time   float32
	}, len(data)/16)
	_, err := binary.Decode(data, binary.LittleEndian, records)
	cctest.Check(tb, err)
	truth := new(sim.Truth)
	p, h := &truth.Particles, &truth.Hits
	for i, r := range records {
		if i == 0 || r.Particle != records[i-1].Particle {
			p.ID, p.Pt = append(p.ID, uint32(p.Len())), append(p.Pt, float32(r.PtMeV)/1000)
			p.Primary, p.Signal = append(p.Primary, 1), append(p.Signal, 0)
		}
		h.Particle, h.Sector, h.Row = append(h.Particle, uint32(p.Len()-1)), append(h.Sector, r.Sector), append(h.Row, r.Row)
		h.Leg, h.Pad, h.Time = append(h.Leg, 0), append(h.Pad, r.Pad), append(h.Time, r.Time)
	}
	return truth
}

func (s sample) track(tb testing.TB, threads int) *Tracker {
	tracker := new(Tracker)
	cctest.Check(tb, tracker.Find(tb.Context(), s.Timeframe, threads))
	return tracker
}

func (s sample) score(tracks *tpcdata.FittedTracks) *sim.Score {
	score := new(sim.Score)
	score.Add(s.Truth, s.Clusters, tracks)
	return score
}

func (s sample) forCompression(hits *tpcdata.Tracks) compress.Timeframe {
	return compress.Timeframe{Clusters: s.Clusters, Tracks: hits, Bz: s.Bz, MaxTimeBin: int32(geometry.MaxTimeBin(s.Orbits))}
}

// compress returns the columns of a CTF with O2's production settings, and the bytes that they take in it.
func (s sample) compress(tb testing.TB, hits *tpcdata.Tracks) (*tpcdata.Compressed, int64) {
	settings := compress.Lossless()
	settings.ChargeBits, settings.WidthBits, settings.Rejection = 4, 3, compress.RejectJunk
	var encoding compress.Encoding
	cctest.Check(tb, encoding.Plan(s.forCompression(hits), settings, 2))
	columns := tpcdata.NewCompressed(encoding.Size())
	_, err := encoding.Write(columns)
	cctest.Check(tb, err)
	var coded ctf.Coded
	cctest.Check(tb, coded.Encode(ctf.Header{}, columns, 2))
	return columns, coded.Bytes()
}

// spaceCharge pulls the charge towards the middle radius, most after a long drift near the inner
// field cage, and the magnetic field turns part of that sideways.
func spaceCharge(cm float32) []drift.Distortion {
	return []drift.Distortion{drift.Sample("space charge", [3]int{33, 9, 9}, func(sector int, x, y, length float32) [3]float32 {
		radius := math.Hypot(float64(x), float64(y))
		azimuth := float64(geometry.Alpha(sector)) + math.Atan2(float64(y), float64(x))
		radial := cm * length / geometry.DriftLength * float32((1.3*math.Exp((85-radius)/45)-0.3)*(1+0.15*math.Sin(3*azimuth)))
		sideways, cos, sin := -0.35*radial, x/float32(radius), y/float32(radius)
		return [3]float32{radial*cos - sideways*sin, radial*sin + sideways*cos, 0.2 * geometry.Side(sector) * radial}
	})}
}
