package tpc

import (
	"fmt"
	"math"
	"math/cmplx"
	"slices"
	"sort"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl/app"
)

var views = []app.View{
	app.NewView("Tracks", "TPC/TRACKS", drawTracks),
	app.NewView("Clusters", "TPC/CLUSTERS", drawClusters),
	app.NewView("Quality control", "TPC/QC", drawQC),
}

const mostDrawnClusters = 300

// drawClusters shows the earliest clusters of one pad row in each stack of each sector.
func drawClusters(clusters *tpcdata.Clusters) (plots []app.Plot) {
	firstOf := func(sector, row int) int {
		return sort.Search(clusters.Len(), func(i int) bool {
			return int(clusters.Sector[i])*geometry.Rows+int(clusters.Row[i]) >= sector*geometry.Rows+row
		})
	}
	for sector := range geometry.Sectors {
		for _, row := range []int{30, 80, 110, 140} {
			if from, to := firstOf(sector, row), firstOf(sector, row+1); from < to {
				plot := drawRow(clusters, from, to)
				plot.Choice = fmt.Sprintf("sector %d, row %d", sector, row)
				plots = append(plots, plot)
			}
		}
	}
	return plots
}

func drawRow(clusters *tpcdata.Clusters, from, to int) app.Plot {
	// A row need not be sorted by time, so the window follows from its density.
	first, last := slices.Min(clusters.Time[from:to]), slices.Max(clusters.Time[from:to])
	end := uint64(first) + uint64(last-first)*mostDrawnClusters/uint64(to-from)
	plot := app.Plot{Marks: "ellipses", XLabel: "time bin", YLabel: "pad", ZLabel: "total charge"}
	for i := from; i < to && len(plot.X) < 2*mostDrawnClusters; i++ {
		if uint64(clusters.Time[i]) <= end {
			plot.X, plot.DX = append(plot.X, float32(clusters.Time[i])/64), append(plot.DX, float32(clusters.SigmaTime[i])/32)
			plot.Y, plot.DY = append(plot.Y, float32(clusters.Pad[i])/64), append(plot.DY, float32(clusters.SigmaPad[i])/32)
			plot.Z = append(plot.Z, float32(clusters.QTot[i]))
		}
	}
	plot.Title = fmt.Sprintf("%d of %d clusters, with their widths", len(plot.X), to-from)
	return plot
}

const (
	mostDrawnTracks = 500
	// A shorter track is a fragment, whose helix says little.
	fewestDrawnClusters = 50
)

// drawTracks shows the fitted helices of an even choice of tracks, from their inner ends until they leave the TPC or turn back.
func drawTracks(tracks *tpcdata.FittedTracks) []app.Plot {
	const reach, step = geometry.DriftLength, 12 // cm
	const curvaturePerKG = -0.299792458e-3       // per cm, at a q/pT of 1
	extent := &[4]float32{-reach - 10, reach + 10, -reach - 10, reach + 10}
	end := app.Plot{Marks: "paths", XLabel: "x (cm)", YLabel: "y (cm)", ZLabel: "pT in GeV/c", Extent: extent}
	side := end
	side.XLabel = "z (cm)"
	for i := 0; i < tracks.Len(); i += 1 + tracks.Len()/(2*mostDrawnTracks) {
		if len(tracks.Clusters.Row(i)) < fewestDrawnClusters || len(end.Z) == mostDrawnTracks {
			continue
		}
		alpha := float64(geometry.Alpha(int(tracks.Sector[i])))
		at, z := complex(float64(tracks.X[i]), float64(tracks.Y[i]))*cmplx.Rect(1, alpha), tracks.Z[i]
		heading, turn := alpha+math.Asin(float64(tracks.SinPhi[i])), step*float64(tracks.QPt[i]*tracks.Bz*curvaturePerKG)
		for radius := 0.0; radius < cmplx.Abs(at) && cmplx.Abs(at) < reach && max(z, -z) < reach; heading += turn {
			end.X, end.Y, side.X = append(end.X, float32(real(at))), append(end.Y, float32(imag(at))), append(side.X, z)
			radius, at, z = cmplx.Abs(at), at+cmplx.Rect(step, heading+turn/2), z+step*tracks.Tgl[i]
		}
		end.Ends, end.Z = append(end.Ends, len(end.X)), append(end.Z, 1/max(tracks.QPt[i], -tracks.QPt[i], 0.1))
	}
	end.Title = fmt.Sprintf("%d of %d tracks, from the end", len(end.Z), tracks.Len())
	side.Title, side.Y, side.Z, side.Ends = "from the side", end.Y, end.Z, end.Ends
	return []app.Plot{end, side}
}

func drawQC(qc *tpcdata.QC) []app.Plot {
	halves := slices.Repeat([]float32{0.5}, len(qc.Clusters))
	occupancy := app.Plot{Title: fmt.Sprintf("%d timeframes", qc.Timeframes), Marks: "cells", XLabel: "pad row", YLabel: "sector", ZLabel: "clusters", DX: halves, DY: halves}
	for i, n := range qc.Clusters {
		occupancy.X, occupancy.Y, occupancy.Z = append(occupancy.X, float32(qc.Row[i])), append(occupancy.Y, float32(qc.Sector[i])), append(occupancy.Z, float32(n))
	}
	return []app.Plot{occupancy, drawCharges("peak charge", &qc.QMax), drawCharges("total charge", &qc.QTot)}
}

func drawCharges(title string, histogram *tpcdata.ChargeHistogram) app.Plot {
	plot := app.Plot{Title: title, Marks: "bars", XLabel: "ADC counts", YLabel: "clusters"}
	for bin, n := range histogram.Clusters {
		plot.X, plot.Y = append(plot.X, float32(histogram.LowerEdge[bin])), append(plot.Y, float32(n))
	}
	return plot
}
