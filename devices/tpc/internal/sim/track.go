package sim

import (
	"math"
	"math/rand/v2"
	"sort"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// A slab is a layer of a sector between two values of x: a pad row, a gap between chambers, or
// everything inside the first row.
type slab struct {
	start, end float32
	row        int // or noRow
	maxStep    float32
	// radiationLengths is per centimetre.
	radiationLengths float32
}

const (
	noRow = -1
	// fieldCage is the radius at which the gas begins. A particle that comes back to it is lost.
	fieldCage = 79

	sectorAngle        = 2 * math.Pi / geometry.SectorsPerSide
	tanHalfSector      = 0.17632698
	sinSector          = 0.34202014
	cosSector          = 0.93969262
	curvaturePerGeVkG  = -0.299792458e-3 // per cm
	minimumIonisation  = 1.6e-6          // GeV/cm
	gasRadiationLength = 32000           // cm
	// innerMaterial is the radiation lengths of beam pipe, tracker and field cage, spread evenly.
	innerMaterial = 0.04
	maxTurn       = 0.15 // radians in a step
	maxPath       = 1200 // cm
)

var slabs = func() []slab {
	gas := slab{row: noRow, maxStep: 2, radiationLengths: 1.0 / gasRadiationLength}
	var slabs []slab
	for row := range geometry.Rows {
		start := geometry.X(row) - geometry.PadLength(row)/2
		if row == 0 {
			slabs = append(slabs, slab{-geometry.DriftLength, start, noRow, 10, innerMaterial / start})
		}
		if gas.start = slabs[len(slabs)-1].end; start-gas.start > 0.1 {
			gas.end, gas.row = start, noRow
			slabs = append(slabs, gas)
		}
		gas.start, gas.end, gas.row = start, start+geometry.PadLength(row), row
		slabs = append(slabs, gas)
	}
	return slabs
}()

// track is a particle on its way, in the frame of its sector.
type track struct {
	random        rand.PCG
	x, y, z       float32
	sin, cos, tgl float32
	qPt           float32
	curvature     float32 // radians per cm of transverse path
	pathLeft      float32
	ionisation    float32 // over that of a minimum-ionising particle
	scattering    float32 // the angle in one radiation length
	slowing       float32 // the fraction of the momentum lost per cm
	particle      uint32
	sector, leg   uint8
	primary       bool
}

func newTrack(particles *Particles, id int, bz float64, random rand.PCG) track {
	pt, tgl, mass := float64(particles.Pt[id]), float64(particles.Tgl[id]), float64(particles.Mass[id])
	x, y, phi := float64(particles.X[id]), float64(particles.Y[id]), float64(particles.Phi[id])
	momentum := pt * math.Hypot(1, tgl)
	beta := momentum / math.Hypot(momentum, mass)
	// The shape of Bethe and Bloch's curve: 1/β², a minimum, and a rise to the Fermi plateau.
	ionisation := min(30, 0.93*math.Pow(beta, -1.8)) * min(1.65, 1+0.11*math.Log(max(1, momentum/mass/3.5)))
	slowing := minimumIonisation * ionisation / (beta * momentum)

	azimuth := phi
	if particles.Primary[id] == 0 {
		azimuth = math.Atan2(y, x)
	}
	sector := (int(math.Floor(azimuth/sectorAngle)) + geometry.SectorsPerSide) % geometry.SectorsPerSide
	alpha := sectorAngle * (float64(sector) + 0.5)
	sinAlpha, cosAlpha := math.Sincos(alpha)
	sin, cos := math.Sincos(phi - alpha)
	t := track{
		random: random, particle: uint32(id), sector: uint8(sector),
		x: float32(x*cosAlpha + y*sinAlpha), y: float32(y*cosAlpha - x*sinAlpha), z: particles.Z[id],
		sin: float32(sin), cos: float32(cos), tgl: float32(tgl),
		qPt: float32(float64(particles.Charge[id]) / pt), primary: particles.Primary[id] == 1,
		curvature:  float32(curvaturePerGeVkG * bz * float64(particles.Charge[id]) / pt),
		pathLeft:   float32(min(maxPath, 0.5/slowing)),
		ionisation: float32(ionisation), scattering: float32(0.0136 / (beta * momentum)), slowing: float32(slowing),
	}
	t.enterSector()
	return t
}

// enterSector moves the track into the frame of the sector that it is in.
func (t *track) enterSector() {
	place := int(t.sector)
	for range geometry.SectorsPerSide {
		if abs(t.y) <= t.x*tanHalfSector {
			break
		}
		sin, towards := float32(sinSector), 1
		if t.y < 0 {
			sin, towards = -sinSector, geometry.SectorsPerSide-1
		}
		wasInwards := t.cos < 0
		t.x, t.y = t.x*cosSector+t.y*sin, t.y*cosSector-t.x*sin
		t.cos, t.sin = t.cos*cosSector+t.sin*sin, t.sin*cosSector-t.cos*sin
		t.countTurn(wasInwards)
		place += towards
	}
	t.sector = uint8(place % geometry.SectorsPerSide)
	if t.z < 0 {
		t.sector += geometry.SectorsPerSide
	}
}

func (t *track) countTurn(wasInwards bool) {
	if wasInwards != (t.cos < 0) && t.leg < math.MaxUint8 {
		t.leg++
	}
}

// point is a position in a sector's frame.
type point struct{ x, y, z float32 }

// traverse follows the track until it stops or enters another sector. It shows each step
// within a pad row to the response, if there is one, and reports whether there were such steps.
func (t *track) traverse(response *response) (seen, goesOn bool) {
	side := geometry.Side(int(t.sector))
	index := sort.Search(len(slabs), func(i int) bool { return t.x < slabs[i].end })
	for index < len(slabs) && t.pathLeft > 0 && abs(t.z) < geometry.DriftLength && (t.x > fieldCage || t.cos >= 0) {
		slab := &slabs[index]
		secant := sqrt(1 + t.tgl*t.tgl)
		step := slab.maxStep / secant
		if bend := abs(t.curvature); step*bend > maxTurn {
			step = maxTurn / bend
		}
		// The distance to the slab's face is taken along the tangent. The next step makes up for the error.
		if ahead := slab.end - t.x; t.cos > 0 && ahead < step*t.cos {
			step, index = ahead/t.cos, index+1
		} else if behind := slab.start - t.x; t.cos < 0 && behind > step*t.cos {
			step, index = behind/t.cos, index-1
		}
		if step <= 0 {
			continue
		}
		from := point{t.x, t.y, t.z}
		t.advance(step, secant, slab.radiationLengths)
		if slab.row != noRow {
			if seen = true; response != nil {
				response.ionise(t, slab.row, from, step*secant)
			}
		}
		if abs(t.y) > t.x*tanHalfSector || t.z*side < 0 {
			t.enterSector()
			return seen, true
		}
	}
	return seen, false
}

// advance moves the track along its helix by a transverse distance, and then scatters and slows it.
func (t *track) advance(step, secant, radiationLengths float32) {
	wasInwards, length := t.cos < 0, step*secant
	turn := t.curvature * step
	t.rotate(turn / 2)
	chord := step * (1 - turn*turn*(1.0/24))
	t.x, t.y, t.z = t.x+chord*t.cos, t.y+chord*t.sin, t.z+step*t.tgl

	const maxScatter = 0.1 // keeps the slowest particles within the reach of rotate
	word, scatter := t.random.Uint64(), t.scattering*sqrt(length*radiationLengths)*secant
	if scatter > maxScatter {
		scatter = maxScatter
	}
	t.rotate(turn/2 + scatter*normal.draw(word, 0))
	t.tgl += scatter * secant * normal.draw(word, 1)
	t.curvature *= 1 + t.slowing*length
	t.qPt *= 1 + t.slowing*length
	t.pathLeft -= length
	t.countTurn(wasInwards)
}

// rotate turns the direction by a small angle.
func (t *track) rotate(angle float32) {
	square := angle * angle
	sin, cos := angle*(1-square*(1.0/6)), 1-square*(0.5-square*(1.0/24))
	t.sin, t.cos = t.sin*cos+t.cos*sin, t.cos*cos-t.sin*sin
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }
