package gainfit

import "math"

// Deviation returns the RMS of applied over true gain, less 1.
func Deviation(applied, truth []float32) float64 {
	var squares float64
	for i, gain := range applied {
		off := float64(gain/truth[i]) - 1
		squares += float64(off * off)
	}
	return math.Sqrt(squares / float64(len(truth)))
}
