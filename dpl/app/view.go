package app

import (
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/console"
)

type (
	// View has a Title, and draws samples of the output with its Descriptor in the console and in HTML reports.
	View = console.View
	// Plot is one picture of a [View], with a Title, XLabel, YLabel and ZLabel, under the menu entry Choice.
	// Its Marks at X and Y are "bars"; "cells" or "ellipses" of half-widths DX and DY; or "paths", each up to
	// its index in Ends. Z gives the colours. Extent, if set, is the least and the most X and Y.
	Plot = console.Plot
)

// NewView returns a view of an output of type T. draw holds the sample in the pool, so it must take only
// milliseconds however large that is, and its plots must not refer to the sample's columns.
func NewView[T any](title string, descriptor dpl.Descriptor, draw func(*T) []Plot) View {
	return View{Title: title, Descriptor: descriptor, Draw: func(data *dpl.Data) ([]Plot, error) {
		value, err := dpl.As[T](data)
		if err != nil {
			return nil, err
		}
		return draw(value), nil
	}}
}
