package compress

import (
	"math/rand/v2"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// synthesiser makes up sound columns that cost as much to decode as those of Pb-Pb collisions: two
// thirds of the clusters are on tracks, which have about 70 each and come in no order.
type synthesiser struct {
	tpcdata.Compressed
	random *rand.Rand
	model  *model
}

func synthesise(clusters int, bz float32, mode uint8, seed uint64) *tpcdata.Compressed {
	s := &synthesiser{
		Compressed: tpcdata.Compressed{Mode: mode, Bz: bz, MaxTimeBin: int32(geometry.MaxTimeBin(32))},
		random:     rand.New(rand.NewPCG(seed, 0)),
	}
	s.model = newModel(s.Bz, s.MaxTimeBin)
	attached := 0
	for attached < clusters*2/3 {
		attached += s.addTrack()
	}
	s.Attached = tpcdata.AttachedClusters{
		QTot: noise[uint16](s, attached, 1<<16), QMax: noise[uint16](s, attached, 1<<10), Flags: noise[uint8](s, attached, 16),
		SigmaPad: noise[uint8](s, attached, 1<<8), SigmaTime: noise[uint8](s, attached, 1<<8),
	}
	n := clusters / 3
	s.Unattached = tpcdata.Unattached{
		QTot: noise[uint16](s, n, 1<<16), QMax: noise[uint16](s, n, 1<<10), Flags: noise[uint8](s, n, 16),
		SigmaPad: noise[uint8](s, n, 1<<8), SigmaTime: noise[uint8](s, n, 1<<8),
		PadDiff: noise[uint16](s, n, padMask+1), TimeDiff: noise[uint32](s, n, timeMask+1),
	}
	// Inner rows have more. In a small timeframe few rows have any, but those are still longer than a wave.
	s.Rows.Unattached = make([]uint32, padRows)
	for n > 0 {
		count, row := min(n, 1+s.random.IntN(200)), min(s.random.IntN(geometry.Rows), s.random.IntN(2*geometry.Rows))
		s.Rows.Unattached[s.random.IntN(geometry.Sectors)*geometry.Rows+row] += uint32(count)
		n -= count
	}
	return &s.Compressed
}

func noise[T uint8 | uint16 | uint32](s *synthesiser, n int, limit uint32) []T {
	column := make([]T, n)
	for i := range column {
		column[i] = T(s.random.Uint32N(limit))
	}
	return column
}

// addTrack lets the model lead a track outwards, with a scatter, and returns its length.
func (s *synthesiser) addTrack() (length int) {
	m, random := s.model, s.random
	sector, row := random.IntN(geometry.Sectors), max(random.IntN(2*geometry.Rows)-200, 0)
	first := head{
		place: int32(placeOf(uint8(sector), uint8(row))), pad: random.Int32N(lastPad(m.rows[row].pads)), time: random.Int32N(m.lastTime),
		qPt: int32(qPtCode(float32(random.NormFloat64() * 3 * random.ExpFloat64()))),
	}
	var t track
	t.start(m, &first)
	tracks, residuals, keep := &s.Tracks, &s.Residuals, int(previousMask(s.Mode)&1)
	tracks.Sector, tracks.Row, tracks.QPt = append(tracks.Sector, uint8(sector)), append(tracks.Row, uint8(row)), append(tracks.QPt, uint8(first.qPt))
	tracks.Pad, tracks.Time = append(tracks.Pad, uint16(first.pad)), append(tracks.Time, uint32(first.time))

	nextSector, wanted := sector, 10+random.IntN(180)
	for length = 1; length < wanted; length++ {
		nextRow := row + 1 + random.IntN(10)/9
		if nextRow >= geometry.Rows {
			break
		}
		at := m.locate(int32(placeOf(uint8(nextSector), uint8(nextRow))))
		expectedPad, expectedTime := t.predict(m, &at)
		if t.filter.failed {
			break
		}
		pad := min(max(expectedPad+random.Int32N(41)-20, 0), lastPad(at.row.pads))
		time := min(max(expectedTime+random.Int32N(41)-20, 0), m.lastTime)
		t.measure(m, &at, pad, time)
		residuals.RowDiff = append(residuals.RowDiff, uint8(nextRow-keep*row))
		residuals.SectorLegDiff = append(residuals.SectorLegDiff, uint8((nextSector-keep*sector+geometry.Sectors)%geometry.Sectors))
		residuals.Pad, residuals.Time = append(residuals.Pad, uint16(pad-expectedPad)), append(residuals.Time, uint32(time-expectedTime)&timeMask)

		sector, row = nextSector, nextRow
		if f := &t.filter; (pad == 0 || pad == lastPad(at.row.pads)) && (f.y > 0) == (f.sin > 0) {
			nextSector = neighbour(sector, f.y > 0)
		}
	}
	tracks.Clusters = append(tracks.Clusters, uint16(length))
	return length
}

// neighbour returns the next sector on the same side, towards rising or falling y.
func neighbour(sector int, rising bool) int {
	const n = geometry.SectorsPerSide
	if rising {
		return sector/n*n + (sector+1)%n
	}
	return sector/n*n + (sector+n-1)%n
}

// spoil overwrites some steps and residuals, which brings new legs, repairs and lost clusters.
func spoil(c *tpcdata.Compressed, seed uint64) *tpcdata.Compressed {
	random, r := rand.New(rand.NewPCG(seed, 1)), &c.Residuals
	for range len(r.Pad) / 100 {
		r.Pad[random.IntN(len(r.Pad))] = uint16(random.Uint32())
		r.Time[random.IntN(len(r.Pad))] = random.Uint32()
		r.RowDiff[random.IntN(len(r.Pad))] = uint8(random.IntN(2))
		r.SectorLegDiff[random.IntN(len(r.Pad))] = []uint8{1, 18, 35, 36, 37}[random.IntN(5)]
	}
	return c
}
