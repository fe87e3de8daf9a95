// Package drift maps the TPC's readout to space. It merges the drift velocity, the time offset
// and any number of distortion maps into one flat table, so that a cluster costs one look-up.
//
// Products are wrapped in float32(...), which keeps the bits the same on every processor.
package drift

import (
	"fmt"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// The table has this many nodes across each pad row, and along the drift.
const (
	acrossNodes = 13
	driftNodes  = 17
	rowNodes    = acrossNodes * driftNodes
	tableNodes  = geometry.Sectors * geometry.Rows * rowNodes

	// TanHalfSector is y/x at the edge of a sector.
	TanHalfSector = 0.17632698
)

// Limits beyond which a calibration is taken to be a mistake.
const (
	// MaxShift is in cm, along each axis.
	MaxShift = 30
	// The velocity is in cm per time bin, and the delay in time bins.
	leastVelocity, mostVelocity = 0.25, 1.0
	mostDelay                   = 100
)

// NominalSource is the source of [geometry.NominalDrift].
const NominalSource = "the nominal drift velocity"

const undistorted = " and no distortion map"

// Nominal returns the map of an uncalibrated TPC.
func Nominal() *tpcdata.DriftMap {
	d := geometry.NominalDrift()
	return &tpcdata.DriftMap{Velocity: d.Velocity, Delay: d.Delay, Calibration: NominalSource + undistorted}
}

// Merge makes the flat table. The source says where the velocity is from.
func Merge(d geometry.Drift, source string, maps []Distortion) (*tpcdata.DriftMap, error) {
	table := &tpcdata.DriftMap{Velocity: d.Velocity, Delay: d.Delay, Calibration: source + undistorted}
	var names []string
	for i := range maps {
		if err := maps[i].check(); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(maps[:i], func(d Distortion) bool { return d.Name == maps[i].Name }) {
			return nil, fmt.Errorf("two distortion maps are named %q; give each map once, under a name of its own", maps[i].Name)
		}
		if i == 0 {
			table.Shift = make([][3]float32, tableNodes)
		}
		maps[i].addTo(table.Shift)
		names = append(names, fmt.Sprintf("%q x %g", maps[i].Name, maps[i].Scale))
	}
	if len(maps) > 0 {
		table.Calibration = source + " and the distortions " + strings.Join(names, " + ")
	}
	for i, shift := range table.Shift {
		if !isSound(shift) {
			return nil, fmt.Errorf("the scaled distortion maps add up to %v cm in sector %d, row %d; the limit is %d",
				shift, i/rowNodes/geometry.Rows, i/rowNodes%geometry.Rows, MaxShift)
		}
	}
	return table, Check(table)
}

func isSound(shift [3]float32) bool {
	return min(shift[0], shift[1], shift[2]) >= -MaxShift && max(shift[0], shift[1], shift[2]) <= MaxShift
}

// Check returns an error if a table has the wrong size, or an absurd velocity or delay.
func Check(table *tpcdata.DriftMap) error {
	switch {
	case !(table.Velocity >= leastVelocity && table.Velocity <= mostVelocity):
		return fmt.Errorf("a drift velocity of %.4g cm/µs is not between %.3g and %.3g",
			table.Velocity/calib.MicrosecondsPerBin, leastVelocity/calib.MicrosecondsPerBin, mostVelocity/calib.MicrosecondsPerBin)
	case !(table.Delay >= -mostDelay && table.Delay <= mostDelay):
		return fmt.Errorf("a time offset of %g time bins is not between -%d and %d", table.Delay, mostDelay, mostDelay)
	case len(table.Shift) != 0 && len(table.Shift) != tableNodes:
		return fmt.Errorf("the drift map has %d nodes, not %d", len(table.Shift), tableNodes)
	}
	return nil
}

// Shift returns what to add to the uncorrected position of a cluster, which is its row's x, y
// and the length of its drift. The table must have shifts. Beyond its edges, they are constant.
func Shift(table *tpcdata.DriftMap, sector, row int, y, length float32) (dx, dy, dz float32) {
	across, u := locate(float32(y/(geometry.X(row)*(2*TanHalfSector)))+0.5, acrossNodes)
	along, v := locate(float32(length*(1.0/geometry.DriftLength)), driftNodes)
	nodes := table.Shift[(sector*geometry.Rows+row)*rowNodes+across*driftNodes+along:][:driftNodes+2]
	a, b, c, d := &nodes[0], &nodes[1], &nodes[driftNodes], &nodes[driftNodes+1]
	return mix(mix(a[0], b[0], v), mix(c[0], d[0], v), u),
		mix(mix(a[1], b[1], v), mix(c[1], d[1], v), u),
		mix(mix(a[2], b[2], v), mix(c[2], d[2], v), u)
}

// locate finds a share of a grid's length: the node before it, and how far on to the next.
func locate(share float32, nodes int) (node int, fraction float32) {
	if !(share > 0) {
		share = 0
	}
	if share > 1 {
		share = 1
	}
	at := float32(share * float32(nodes-1))
	node = min(int(at), nodes-2)
	return node, at - float32(node)
}

func mix(from, to, fraction float32) float32 { return from + float32(fraction*(to-from)) }
