package compress

import "github.com/driftline-dpl/driftline/devices/tpc/geometry"

//go:generate go run ../../../../internal/kernelgen --output lanes --hip model.hip model.go filter.go
//go:generate go run ../../../../gpu/gpugen

// Positions are packed as whole numbers of 1/64 pad or time bin.
const (
	packing  = 64
	padMask  = 1<<16 - 1
	timeMask = 1<<24 - 1

	// From these values upwards, the decoder takes a position to have wrapped below zero.
	negativePad  = 53567
	negativeTime = 16232447
)

// A place is a cluster's row, plus its sector << sectorShift, plus newLeg if it begins one.
const (
	rowMask     = 1<<sectorShift - 1
	sectorShift = 8
	sectorMask  = 63
	newLeg      = (sectorMask + 1) << sectorShift
)

// model is what all tracks of a timeframe share. Its tables are padded to the range of their masks.
type model struct {
	field    float32 // in GeV/c per centimetre
	lastTime int32   // packed
	chambers resolution
	rows     [rowMask + 1]padRow
	sectors  [sectorMask + 1]direction
	momenta  [256]momentum
}

type padRow struct {
	x, padWidth float32
	pads        int32
}

type direction struct{ sin, cos float32 }

// momentum is what a track's stored q/pT code stands for.
type momentum struct {
	qPt      float32
	material material
}

// resolution gives the standard deviation of a measurement, by drift length and inclination,
// for each kind of chamber.
type resolution struct {
	y, yByDrift, yByTan2 [4]float32
	z, zByDrift          [4]float32
}

// head is a track's first cluster.
type head struct {
	place, pad, time int32
	qPt              int32 // the stored code
	followed         int32 // result: the number of hits before the filter failed
}

// hit is a later cluster. Its pad and time are either the position or the residual.
type hit struct {
	place, pad, time int32
}

// encodeTrack replaces the positions of a track's hits by residuals.
//
//kernelgen:kernel
func encodeTrack(m *model, first *head, hits []hit) {
	var t track
	t.start(m, first)
	for i := range hits {
		h := &hits[i]
		at := m.locate(h.place)
		pad, time := t.predict(m, &at)
		t.measure(m, &at, h.pad, h.time)
		h.pad, h.time = (h.pad-pad)&padMask, (h.time-time)&timeMask
	}
	first.followed = t.followed
}

// decodeTrack replaces the residuals of a track's hits by positions.
//
//kernelgen:kernel
func decodeTrack(m *model, first *head, hits []hit) {
	var t track
	t.start(m, first)
	for i := range hits {
		h := &hits[i]
		at := m.locate(h.place)
		pad, time := t.predict(m, &at)
		h.pad = repair((h.pad+pad)&padMask, lastPad(at.row.pads), negativePad)
		h.time = repair((h.time+time)&timeMask, m.lastTime, negativeTime)
		t.measure(m, &at, h.pad, h.time)
	}
	first.followed = t.followed
}

func lastPad(pads int32) int32 { return packing*pads - 1 }

// repair moves a position beyond the last one to the nearer end of its range.
func repair(position, last, negative int32) int32 {
	repaired := min(position, last)
	if position > last && position >= negative {
		repaired = 0
	}
	return repaired
}

// location is a place with its geometry looked up.
type location struct {
	row      padRow
	chamber  int32
	azimuth  int32   // the sector on the A side that has the same angle
	side     float32 // the sign of z
	centre   float32 // in pads
	beginLeg bool
}

func (m *model) locate(place int32) location {
	at := location{
		row:      m.rows[place&rowMask],
		azimuth:  place >> sectorShift & sectorMask,
		side:     1,
		beginLeg: place&newLeg != 0,
	}
	at.centre = float32(at.row.pads >> 1)
	if at.azimuth >= geometry.SectorsPerSide {
		at.azimuth, at.side = at.azimuth-geometry.SectorsPerSide, -1
	}
	if place&rowMask >= 63 {
		at.chamber = 1
	}
	if place&rowMask >= 97 {
		at.chamber = 2
	}
	return at
}

func unpack(position int32) float32 { return float32(float32(position) * (1.0 / packing)) }

// round takes 0 <= x < 2^30 to the nearest whole number, a half upwards. x + 0.5 would not be exact.
func round(x float32) int32 { return (int32(float32(2*x)) + 1) >> 1 }

// packTime packs any time that is not negative, modulo the range of a packed time.
func packTime(time float32) int32 {
	const period = timeMask + 1
	packed := atMost(float32(time*packing), period*period) // all greater numbers are multiples of the period
	periods := float32(int32(float32(packed * (1.0 / period))))
	return round(packed-float32(periods*period)) & timeMask
}

// shiftTime adds time bins to a packed time, and keeps it between 0 and the last bin.
//
//kernelgen:device
func shiftTime(time int32, shift, lastBin float32) int32 {
	return packTime(atMost(atLeast(unpack(time)+shift, 0), lastBin))
}

func (at *location) y(pad int32) float32 {
	return float32(at.side * ((unpack(pad) - at.centre) * at.row.padWidth))
}

func (at *location) z(time int32) float32 {
	return float32(at.side * (geometry.DriftLength - float32(unpack(time)*geometry.LinearCmPerBin)))
}

func (at *location) pad(y float32) int32 {
	pad := at.side*y/at.row.padWidth + at.centre
	return round(float32(packing * atLeast(atMost(pad, geometry.MaxPads), 0)))
}

func (at *location) time(z float32) int32 {
	return packTime(atLeast(float32((geometry.DriftLength-float32(at.side*z))*geometry.LinearBinsPerCm), 0))
}

// variances returns those of y and z for a measurement at z, on a track with the given sine.
func (m *model) variances(at *location, z, sin float32) (float32, float32) {
	const maxSin float32 = 0.95
	r, i := &m.chambers, at.chamber
	drift := abs(249.725 - abs(z))
	sin2 := atMost(float32(sin*sin), maxSin*maxSin)
	sigmaY := r.y[i&3] + float32(r.yByDrift[i&3]*drift) + float32(r.yByTan2[i&3]*(sin2*(1/(1-sin2))))
	sigmaZ := r.z[i&3] + float32(r.zByDrift[i&3]*drift)
	return float32(sigmaY * sigmaY), float32(sigmaZ * sigmaZ)
}

// track ties the filter to the detector.
type track struct {
	filter   filter
	azimuth  int32
	firstZ   float32 // the filter measures z from here
	followed int32
}

func (t *track) start(m *model, first *head) {
	at := m.locate(first.place)
	initial := m.momenta[first.qPt&255]
	size := atLeast(abs(initial.qPt), 0.0001)
	var charge float32 = 1
	if initial.qPt < 0 {
		charge = -1
	}
	y := at.y(first.pad)
	varianceY, varianceZ := m.variances(&at, 0, 0)
	t.azimuth, t.firstZ = at.azimuth, at.z(first.time)
	t.filter = filter{
		y:   y,
		qPt: initial.qPt,
		cov: covariance{yy: varianceY, ss: 1, kk: 10, zz: varianceZ, tt: 10},
		ref: reference{
			x: at.row.x, y: y, px: 1 / size, charge: charge,
			pt: 1 / size, cos: 1, sec: 1, qPt: float32(charge * size),
		},
		material:     initial.material,
		field:        m.field,
		measurements: 1,
	}
}

// predict moves the track to a location, and returns the packed pad and time that it expects there.
func (t *track) predict(m *model, at *location) (int32, int32) {
	f := &t.filter
	if at.beginLeg {
		f.mirror()
	}
	f.limitSin()
	if at.azimuth != t.azimuth {
		from, to := m.sectors[t.azimuth&sectorMask], m.sectors[at.azimuth&sectorMask]
		f.turn(float32(to.sin*from.cos)-float32(to.cos*from.sin), float32(to.cos*from.cos)+float32(to.sin*from.sin))
		t.azimuth = at.azimuth
	}
	arrived := abs(at.row.x-f.ref.x) < 1e-7
	if !arrived {
		f.advance(at.row.x)
	}
	if !f.failed {
		t.followed++
	}
	return at.pad(f.y), at.time(f.z + t.firstZ)
}

func (t *track) measure(m *model, at *location, pad, time int32) {
	z := at.z(time) - t.firstZ
	varianceY, varianceZ := m.variances(at, z, t.filter.ref.sin)
	t.filter.update(at.y(pad), z, varianceY, varianceZ)
}
