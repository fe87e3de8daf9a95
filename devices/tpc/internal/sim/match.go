package sim

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// matchDistance is how far a cluster may lie from its hit, both in pads and in time bins.
const matchDistance = 1.5

// Agreement compares clusters with the hits that primaries make on their way out.
type Agreement struct {
	Hits, Found int
	// Pad and Time are the residuals of the nearest clusters: cluster minus hit.
	Pad, Time Residuals
}

// Efficiency returns the share of hits that have a cluster within 1.5 pads and 1.5 time bins.
func (a *Agreement) Efficiency() float64 { return float64(a.Found) / float64(max(1, a.Hits)) }

// Residuals sums up differences.
type Residuals struct{ count, sum, squares float64 }

func (r *Residuals) add(difference float32) {
	d := float64(difference)
	r.count, r.sum, r.squares = r.count+1, r.sum+d, r.squares+d*d
}

// Mean returns the bias.
func (r *Residuals) Mean() float64 { return r.sum / max(1, r.count) }

// Count returns the number of differences.
func (r *Residuals) Count() int { return int(r.count) }

// RMS returns the root of the mean square.
func (r *Residuals) RMS() float64 { return math.Sqrt(r.squares / max(1, r.count)) }

type position struct{ pad, time float32 }

func positionOf(clusters *tpcdata.Clusters, i int) position {
	const packedUnit = 1.0 / 64
	return position{float32(clusters.Pad[i]) * packedUnit, float32(clusters.Time[i]) * packedUnit}
}

// Add compares one timeframe.
func (a *Agreement) Add(truth *Truth, clusters *tpcdata.Clusters) {
	rows := new([geometry.Sectors][geometry.Rows][]position)
	for i := range clusters.Len() {
		row := &rows[clusters.Sector[i]][clusters.Row[i]]
		*row = append(*row, positionOf(clusters, i))
	}
	for sector := range rows {
		for _, row := range &rows[sector] {
			slices.SortFunc(row, func(a, b position) int { return cmp.Compare(a.time, b.time) })
		}
	}
	hits := &truth.Hits
	for i := range hits.Len() {
		if hits.Leg[i] != 0 || truth.Particles.Primary[hits.Particle[i]] == 0 {
			continue
		}
		a.Hits++
		if offset, found := nearest(rows[hits.Sector[i]][hits.Row[i]], position{hits.Pad[i], hits.Time[i]}); found {
			a.Found++
			a.Pad.add(offset.pad)
			a.Time.add(offset.time)
		}
	}
}

// nearest returns the offset from a hit to the nearest cluster that matches it.
func nearest(row []position, hit position) (offset position, found bool) {
	least := float32(math.MaxFloat32)
	for _, c := range row[sort.Search(len(row), func(i int) bool { return row[i].time > hit.time-matchDistance }):] {
		d := position{c.pad - hit.pad, c.time - hit.time}
		if d.time >= matchDistance {
			break
		}
		if square := d.pad*d.pad + d.time*d.time; abs(d.pad) < matchDistance && square < least {
			offset, least, found = d, square, true
		}
	}
	return offset, found
}
