package compress

import (
	"math"
	"sync"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// A track's q/pT, in c/GeV, is stored as a code from 0 to 2*zeroQPt.
const (
	zeroQPt = 127
	maxQPt  = 20
)

func newModel(bz float32, maxTimeBin int32) *model {
	m := *modelTables()
	m.field = float32(bz * 0.000299792458)
	m.lastTime = timeMask
	if maxTimeBin > 0 {
		m.lastTime = int32(min(packing*(int64(maxTimeBin)+1)-1, timeMask))
	}
	return &m
}

var modelTables = sync.OnceValue(func() *model {
	m := &model{chambers: resolution{
		y:        [4]float32{0.0417516865, 0.0829434991, 0.0867543519},
		yByDrift: [4]float32{0.000187623649, 0.000203291711, 0.000210733342},
		yByTan2:  [4]float32{0.0563788712, 0.0681538805, 0.138366967},
		z:        [4]float32{0.0596254617, 0.0612571724, 0.0658465922},
		zByDrift: [4]float32{0.0000862886518, 0.0000723929334, 0.000103639606},
	}}
	for row := range geometry.Rows {
		m.rows[row] = padRow{x: geometry.X(row), padWidth: geometry.PadWidth(row), pads: int32(geometry.Pads(row))}
	}
	for sector := range geometry.Sectors {
		m.sectors[sector].sin, m.sectors[sector].cos = geometry.SinCos(sector)
	}
	for code := range m.momenta {
		qPt := float32(float32(code-zeroQPt) * (float32(maxQPt) / zeroQPt))
		m.momenta[code] = momentum{qPt: qPt, material: pionInGas(qPt)}
	}
	return m
})

// qPtCode takes a q/pT that is not NaN.
func qPtCode(qPt float32) uint8 {
	switch {
	case qPt >= maxQPt:
		return 2 * zeroQPt
	case qPt <= -maxQPt:
		return 0
	}
	return uint8(float32(qPt*(float32(zeroQPt)/maxQPt)) + (zeroQPt + 0.5))
}

// pionInGas approximates multiple scattering and the Bethe-Bloch energy loss. As in the filter,
// the order of operations is part of the format.
func pionInGas(qPt float32) material {
	const (
		mass            float32 = 0.13957 // GeV/c²
		highland        float32 = 14.1    // MeV
		radiationLength float32 = 28811.7 // cm
		density         float32 = 0.001025
	)
	size := min(max(abs(qPt), 0.0001), maxQPt)
	size2 := max(float32(size*size), 0.0001)
	p2 := 1 / size2
	energy := sqrt(p2 + mass*mass)

	var stopping float32
	if beta2 := p2 / (mass * mass); beta2 < 0.999 {
		ratio := beta2 / (1 - beta2)
		halfLog := float32(0.5 * log(ratio))
		rise := log(5940) + halfLog
		if ratio > 12.25 {
			rise = log(20790)
		}
		stopping = float32(0.000153 / beta2 * (rise + (halfLog - beta2)) * density)
	}
	spread := float32(0.07 * (energy / p2) * size)
	return material{
		scattering: highland * highland / 1000000 / (1 / (1 + float32(mass*mass*size2)) * p2) * (1 / radiationLength),
		loss:       energy / p2 * stopping,
		straggling: spread * spread * stopping,
		reach:      0.3 * energy / max(stopping, 1e-8),
	}
}

func log(x float32) float32 { return float32(math.Log(float64(x))) }
