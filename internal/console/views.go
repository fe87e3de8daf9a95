package console

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"runtime/debug"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// View draws samples of one output, in the console and in HTML reports.
type View struct {
	Title      string
	Descriptor port.Descriptor
	// Draw runs in the supervisor's process while the sample is held in the pool. So it takes
	// milliseconds however large the sample is, and its plots refer to none of the sample's memory.
	Draw func(*port.Data) ([]Plot, error)
}

// Plot is one picture. Its slices have an element for each mark.
type Plot struct {
	// Choice, if the view has several, is the entry of a menu under which the plot is shown.
	Choice string `json:"-"`
	Title  string `json:"title"`
	// Marks is "bars" of height Y on a logarithmic scale, "cells" or "ellipses" of half-widths
	// DX and DY, or "paths". Z gives their colour, on a logarithmic scale.
	Marks  string    `json:"marks"`
	XLabel string    `json:"x_label"`
	YLabel string    `json:"y_label"`
	ZLabel string    `json:"z_label"`
	X      []float32 `json:"x"`
	Y      []float32 `json:"y"`
	Z      []float32 `json:"z"`
	DX     []float32 `json:"dx"`
	DY     []float32 `json:"dy"`
	// Ends has, for each path, the index after its last point. Z then has a value for each path.
	Ends []int `json:"ends"`
	// Extent, if set, is the least and the most X and Y, which are then drawn to one scale.
	Extent *[4]float32 `json:"extent"`
}

// drawing is a view's latest result.
type drawing struct {
	Title string `json:"title"`
	// Serial counts its samples, and Caption says which is the latest.
	Serial  int      `json:"serial"`
	Caption string   `json:"caption"`
	Choices []string `json:"choices"`

	plots []Plot
}

// samplePeriod is the least time between two samples of timeframes.
const samplePeriod = 5 * time.Second

// follow keeps a view up to date, if the workflow has its output.
func (c *Console) follow(view View) {
	feed, err := c.Plan.Find(view.Descriptor)
	if err != nil {
		return
	}
	c.Node.Want(feed)
	period := samplePeriod
	if c.Plan.Devices[feed.Device].Outputs[feed.Output].Cadence == port.Summary {
		period = 0 // so that the last one is not missed
	}
	latest := &drawing{Title: view.Title, Caption: "nothing has come yet", Choices: []string{}}
	c.drawn = append(c.drawn, latest)
	c.watching.Go(func() {
		_ = c.Node.Follow(context.Background(), view.Descriptor, period, func(sample *supervisor.Sample) { // until the workflow ends
			next := draw(view, sample)
			c.lock.Lock()
			defer c.lock.Unlock()
			next.Serial = latest.Serial + 1
			*latest = next
		})
	})
}

func draw(view View, sample *supervisor.Sample) (d drawing) {
	d = drawing{Title: view.Title, Caption: "as of " + time.Now().Format(time.TimeOnly), Choices: []string{}}
	if sample.Number > 0 {
		d.Caption = fmt.Sprintf("timeframe %d (run %d, counter %d)", sample.Number, sample.Identity.Run, sample.Identity.Counter)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil { // a picture is not worth the run
			d.Caption += fmt.Sprint(" could not be drawn: ", fault)
		}
	}()
	plots, err := view.Draw(&sample.Data)
	if err != nil {
		d.Caption += " could not be drawn: " + err.Error()
	}
	for _, plot := range plots {
		if !slices.Contains(d.Choices, plot.Choice) {
			d.Choices = append(d.Choices, plot.Choice)
		}
		for _, values := range [][]float32{plot.X, plot.Y, plot.Z, plot.DX, plot.DY} {
			for i, value := range values {
				if !(math.Abs(float64(value)) <= math.MaxFloat32) { // JSON has only finite numbers
					values[i] = 0
				}
			}
		}
	}
	d.plots = plots
	return d
}

func (c *Console) plots(query url.Values) []Plot {
	c.lock.Lock()
	defer c.lock.Unlock()
	chosen := []Plot{}
	for _, d := range c.drawn {
		for _, plot := range d.plots {
			if d.Title == query.Get("view") && plot.Choice == query.Get("choice") {
				chosen = append(chosen, plot)
			}
		}
	}
	return chosen
}
