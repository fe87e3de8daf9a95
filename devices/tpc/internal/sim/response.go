package sim

import (
	"math"
	"math/rand/v2"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// The gas and the electronics.
const (
	transverseDiffusion   = 0.0209 // cm after 1 cm of drift
	longitudinalDiffusion = 0.0221
	electronsPerCm        = 18   // the effective number, which limits the resolution
	padResponse           = 0.12 // cm
	shapingTime           = 0.35 // time bins
	chargePerCm           = 100  // ADC counts of a minimum-ionising particle, in the inner chamber
	outerGain             = 0.6  // of the other chambers
	firstOuterRow         = 63
)

// response turns the tracks of one sector into pages and hits. Tracks come by rising collision
// time, and bins are read out as soon as no later collision can reach them.
type response struct {
	config        *Config
	sector, bins  int
	gains         []float32
	drift         geometry.Drift
	collisionTime float32
	random        rand.PCG
	nextChunk     int
	regions       [geometry.Regions]readout
	hits          Hits
	states        States
	driftMap      *tpcdata.DriftMap
}

func newResponse(config *Config, driftMap *tpcdata.DriftMap, number int) (*response, error) {
	r := &response{config: config, driftMap: driftMap, bins: config.bins(), drift: geometry.NominalDrift()}
	for region := range r.regions {
		encoder, err := zsenc.NewRegion(config.encoding(number))
		if err != nil {
			return nil, err
		}
		r.regions[region].encoder = encoder
	}
	return r, nil
}

func (r *response) start(sector int, random rand.PCG) {
	r.sector, r.random, r.nextChunk = sector, random, chunkOf(-2*reach)
	r.hits.reset()
	r.states = States{}
	r.gains = r.config.appendGains(r.gains[:0], sector)
	for region := range r.regions {
		r.regions[region].start(sector, region, &r.random, r.gains)
	}
}

// startCollision reads out what this collision and later ones cannot reach.
func (r *response) startCollision(time float32) {
	r.collisionTime = time
	r.readOutBefore(chunkOf(int(math.Floor(float64(time))) - reach))
}

func (r *response) readOutBefore(chunk int) {
	for ; r.nextChunk < chunk; r.nextChunk++ {
		for region := range r.regions {
			r.regions[region].readOut(r.nextChunk, r.bins)
		}
	}
}

func (r *response) finish() *Sector {
	// The extra chunks empty the rings for the next sector.
	r.readOutBefore(chunkOf(r.bins) + 3)
	sector := &Sector{Number: r.sector, Hits: r.hits, States: r.states}
	for region := range r.regions {
		halves := r.regions[region].encoder.Finish()
		sector.Endpoints = append(sector.Endpoints, halves[:]...)
		sector.Samples += r.regions[region].samples
	}
	return sector
}

// ionise takes a track's last step, which lay within a row.
func (r *response) ionise(t *track, row int, from point, length float32) {
	dy, dz := t.y-from.y, t.z-from.z
	offsetY, offsetZ := r.distortion(t, row, from.y+dy/2, from.z+dz/2, t.sin-t.curvature*(t.x-from.x)/2)
	if centre := geometry.X(row); (from.x < centre) != (t.x < centre) {
		along := (centre - from.x) / (t.x - from.x)
		y, z := from.y+along*dy, from.z+along*dz
		pad, time := r.locate(row, y+offsetY, z+offsetZ)
		if pad >= -0.5 && pad < float32(geometry.Pads(row))-0.5 && time >= -0.5 && time < float32(r.bins)-0.5 {
			r.hits.add(t, row, pad, time)
			if row == 0 && t.leg == 0 && t.primary {
				r.states.add(t, y, z, t.sin-t.curvature*(t.x-centre))
			}
		}
	}

	// The electrons' spread, from diffusion and the step's extent, both widens and displaces their cloud.
	z := from.z + dz/2
	distance := abs(geometry.DriftLength - abs(z))
	varianceY := transverseDiffusion*transverseDiffusion*distance + dy*dy*(1.0/12)
	varianceZ := longitudinalDiffusion*longitudinalDiffusion*distance + dz*dz*(1.0/12)
	perElectron := 1 / (1 + electronsPerCm*length*t.ionisation)
	word := r.random.Uint64()
	pad, time := r.locate(row,
		from.y+dy/2+offsetY+sqrt(varianceY*perElectron)*normal.draw(word, 0),
		z+offsetZ+sqrt(varianceZ*perElectron)*normal.draw(word, 1))
	if time < -reach || time >= float32(r.bins+reach) || time < r.collisionTime || time > r.collisionTime+driftBins ||
		pad < -1 || pad > float32(geometry.Pads(row)) {
		return
	}
	charge := chargePerCm * length * t.ionisation * straggling.draw(word, 2)
	if row >= firstOuterRow {
		charge *= outerGain
	}
	cloud := cloud{charge: charge, row: uint8(row)}
	var padCell int
	padCell, cloud.padShape = shapeAt(pad, sqrt(varianceY+padResponse*padResponse)/geometry.PadWidth(row))
	bin, timeShape := shapeAt(time, sqrt(varianceZ/(r.drift.Velocity*r.drift.Velocity)+shapingTime*shapingTime))
	cloud.firstPad, cloud.firstBin, cloud.timeShape = int16(padCell-reach), int32(bin-reach), timeShape
	r.regions[geometry.RegionOf(row)].add(cloud)
}

// distortion returns how far from a track's crossing of a row its charge is seen. A radial shift
// brings the row the charge of a point further along the track.
func (r *response) distortion(t *track, row int, y, z, sin float32) (offsetY, offsetZ float32) {
	if len(r.driftMap.Shift) == 0 {
		return 0, 0
	}
	const leastCosSquared, rounds = 0.04, 4
	for range rounds {
		dx, dy, dz := drift.Shift(r.driftMap, r.sector, row, y+offsetY, geometry.DriftLength-geometry.Side(r.sector)*(z+offsetZ))
		midway := sin + t.curvature*dx/2
		path := dx / sqrt(max(1-midway*midway, leastCosSquared))
		if t.cos < 0 {
			path = -path
		}
		offsetY, offsetZ = path*midway-dy, path*t.tgl-dz
	}
	return offsetY, offsetZ
}

func (r *response) locate(row int, y, z float32) (pad, time float32) {
	return geometry.YToPad(r.sector, row, y), r.collisionTime + r.drift.Time(r.sector, z)
}
