package geometry

// The time axis, in bunch crossings (BC). An orbit is 445.5 bins, so odd orbits start mid-bin.
const (
	BCsPerOrbit = 3564
	BCsPerBin   = 8
	// OrbitSeconds is the duration of an orbit.
	OrbitSeconds = 88.924e-6
	// MaxOrbits is the length of the longest timeframe.
	MaxOrbits = 256
)

// Bin returns the time bin of a bunch crossing in the timeframe's orbit-th orbit, counted from 0.
func Bin(orbit, bc int) int { return (BCsPerOrbit*orbit + bc) / BCsPerBin }

// OrbitOf returns the orbit of the timeframe in which a bin starts, and the bunch crossing in it.
func OrbitOf(bin int) (orbit, bc int) {
	return BCsPerBin * bin / BCsPerOrbit, BCsPerBin * bin % BCsPerOrbit
}

// FirstBin returns the first bin that starts in the timeframe's orbit-th orbit.
func FirstBin(orbit int) int { return Bin(orbit, BCsPerBin-1) }

// MaxTimeBin returns O2's continuousMaxTimeBin for a timeframe of this many orbits.
func MaxTimeBin(orbits int) int { return Bin(orbits, 2*BCsPerBin-2) }
