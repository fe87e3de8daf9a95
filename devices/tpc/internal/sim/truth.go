package sim

// Truth is what really happened in a timeframe.
type Truth struct {
	Particles Particles
	Hits      Hits
	States    States
}

// Particles has a row per simulated particle, by rising collision time. Its momentum and position
// are those at its origin, in the global frame.
type Particles struct {
	// ID is the particle's row in its timeframe's table.
	ID        []uint32 `arrow:"particle"`
	Collision []uint32 `arrow:"collision"`
	// Time is that of the collision. It is negative if only the end of the drift is in the timeframe.
	Time []float32 `arrow:"time" unit:"time bin"`
	// Primary is 1 for a particle from the collision, and 0 for a looper made in the gas.
	Primary []uint8 `arrow:"primary"`
	// Signal is 1 for a primary that was embedded in the collision, and 0 for the background.
	Signal []uint8   `arrow:"signal"`
	Charge []int8    `arrow:"charge" unit:"e"`
	Mass   []float32 `arrow:"mass" unit:"GeV/c2"`
	Pt     []float32 `arrow:"pt" unit:"GeV/c"`
	Phi    []float32 `arrow:"phi" unit:"rad"`
	Tgl    []float32 `arrow:"tgl"` // pz/pT
	X      []float32 `arrow:"x" unit:"cm"`
	Y      []float32 `arrow:"y" unit:"cm"`
	Z      []float32 `arrow:"z" unit:"cm"`
}

// Len returns the number of particles.
func (p *Particles) Len() int { return len(p.ID) }

// Hits has a row wherever a particle crosses the centre line of a pad row, if that point is read
// out. It is ordered by sector, then by particle, then along the particle's path.
type Hits struct {
	Particle []uint32 `arrow:"particle"`
	Sector   []uint8  `arrow:"sector"`
	Row      []uint8  `arrow:"row"`
	// Leg counts how often the particle has turned between outwards and inwards, up to 255.
	// A primary's leg 0 is its way out.
	Leg  []uint8   `arrow:"leg"`
	Pad  []float32 `arrow:"pad" unit:"pad"`
	Time []float32 `arrow:"time" unit:"time bin"`
}

// Len returns the number of hits.
func (h *Hits) Len() int { return len(h.Particle) }

// States has a row for each hit of a primary on its way out through row 0: the parameters that
// a track's fit should find there, in the sector's frame.
type States struct {
	Particle []uint32  `arrow:"particle"`
	Sector   []uint8   `arrow:"sector"`
	Y        []float32 `arrow:"y" unit:"cm"`
	Z        []float32 `arrow:"z" unit:"cm"`
	SinPhi   []float32 `arrow:"sin_phi"`
	Tgl      []float32 `arrow:"tgl"`
	QPt      []float32 `arrow:"q_pt" unit:"c/GeV"`
}

func (s *States) add(t *track, y, z, sin float32) {
	s.Particle, s.Sector, s.Y, s.Z = append(s.Particle, t.particle), append(s.Sector, t.sector), append(s.Y, y), append(s.Z, z)
	s.SinPhi, s.Tgl, s.QPt = append(s.SinPhi, sin), append(s.Tgl, t.tgl), append(s.QPt, t.qPt)
}

func (s *States) addAll(other *States) {
	s.Particle, s.Sector = append(s.Particle, other.Particle...), append(s.Sector, other.Sector...)
	s.Y, s.Z, s.SinPhi = append(s.Y, other.Y...), append(s.Z, other.Z...), append(s.SinPhi, other.SinPhi...)
	s.Tgl, s.QPt = append(s.Tgl, other.Tgl...), append(s.QPt, other.QPt...)
}

func (h *Hits) add(t *track, row int, pad, time float32) {
	h.Particle, h.Sector, h.Row = append(h.Particle, t.particle), append(h.Sector, t.sector), append(h.Row, uint8(row))
	h.Leg, h.Pad, h.Time = append(h.Leg, t.leg), append(h.Pad, pad), append(h.Time, time)
}

func (h *Hits) addAll(other *Hits) {
	h.Particle, h.Sector, h.Row = append(h.Particle, other.Particle...), append(h.Sector, other.Sector...), append(h.Row, other.Row...)
	h.Leg, h.Pad, h.Time = append(h.Leg, other.Leg...), append(h.Pad, other.Pad...), append(h.Time, other.Time...)
}

func (h *Hits) reset() {
	*h = Hits{h.Particle[:0], h.Sector[:0], h.Row[:0], h.Leg[:0], h.Pad[:0], h.Time[:0]}
}
