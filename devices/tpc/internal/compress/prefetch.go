package compress

import (
	"github.com/driftline-dpl/driftline/devices/tpc/internal/prefetch"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// ahead returns the track whose memory is asked for while track i is at work.
func ahead[T any](tracks []T, i int) T {
	const lead = 8
	return tracks[min(i+lead, len(tracks)-1)]
}

func prefetchSteps(r *tpcdata.Residuals, from, to uint32) {
	prefetch.Slice(r.RowDiff[from:to])
	prefetch.Slice(r.SectorLegDiff[from:to])
}

func prefetchResiduals(r *tpcdata.Residuals, from, to uint32) {
	prefetch.Slice(r.Pad[from:to])
	prefetch.Slice(r.Time[from:to])
}

func prefetchAttached(a *tpcdata.AttachedClusters, from, to uint32) {
	prefetch.Slice(a.QTot[from:to])
	prefetch.Slice(a.QMax[from:to])
	prefetch.Slice(a.Flags[from:to])
	prefetch.Slice(a.SigmaPad[from:to])
	prefetch.Slice(a.SigmaTime[from:to])
}
