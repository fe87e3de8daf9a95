package sim

import (
	"math"
	"sync"
)

const (
	// reach is how many cells a cloud of charge extends either way.
	reach = 7
	// Shapes are tabulated in steps of 1/fineness of a cell, in both position and width.
	fineness = 32
	widths   = 2 * fineness
	// leastWeight is the share of a cloud below which a cell is left out.
	leastWeight = 0.004
)

// A shape is the share of a Gaussian in each of the cells around its centre.
type shape struct {
	weights    [2*reach + 1]float32
	first, end uint8
}

var shapes = sync.OnceValue(func() *[widths * fineness]shape {
	shapes := new([widths * fineness]shape)
	for i := range shapes {
		s := &shapes[i]
		scale := math.Sqrt2 * (float64(i/fineness) + 0.5) / fineness
		centre := reach + (float64(i%fineness)+0.5)/fineness // from the lower edge of the first cell
		for cell := range s.weights {
			weight := (math.Erf((float64(cell+1)-centre)/scale) - math.Erf((float64(cell)-centre)/scale)) / 2
			if s.weights[cell] = float32(weight); weight >= leastWeight {
				if s.end == 0 {
					s.first = uint8(cell)
				}
				s.end = uint8(cell + 1)
			}
		}
	}
	return shapes
})

// shapeAt returns the cell that holds the centre of a Gaussian, and the index of its shape.
// Whole numbers are the middles of cells.
func shapeAt(centre, sigma float32) (cell int, index uint16) {
	fine := int(math.Floor((float64(centre) + 0.5) * fineness))
	within := fine & (fineness - 1)
	return (fine - within) / fineness, uint16(min(int(sigma*fineness), widths-1)*fineness + within)
}
