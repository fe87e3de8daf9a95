package fst

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cluster"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/gainfit"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/stored"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
)

// reference says what the timeframes must come to under one map of gains.
type reference struct {
	id    string
	gains *calib.PadGain
	// plain has the clusters of the plain Go path, by counter, once they were needed.
	plain map[uint32]stored.Digest
}

// expected finds a timeframe's clusters in this process, without vector instructions or a GPU.
func (t *test) expected(ctx context.Context, r *reference, counter uint32) (stored.Digest, error) {
	if digest, known := r.plain[counter]; known {
		return digest, nil
	}
	settings := cluster.DefaultSettings()
	settings.Orbits = *t.Orbits
	finder, err := cluster.New(cluster.Config{
		Settings: settings, Wiring: t.simulation().Wiring, Gain: (*cluster.Gain)(r.gains.Codes()), Threads: runtime.GOMAXPROCS(0), Plain: true,
	})
	blocks, firstOrbit, readErr := readPages(t.folder.path(rawFile(counter)))
	if err := errors.Join(err, readErr); err != nil {
		return stored.Digest{}, err
	}
	payloads := make([]zs.Payload, len(blocks))
	for i, block := range blocks {
		payloads[i] = zs.Payload{Data: block.Payload, Offset: block.Offset}
	}
	result, err := finder.Find(ctx, payloads, firstOrbit)
	if err != nil {
		return stored.Digest{}, err
	}
	r.plain[counter] = stored.DigestOf(&result.Clusters)
	return r.plain[counter], nil
}

// followGains takes the newest map as the reference for the next run, and compares it with the true gains.
func (t *test) followGains(ctx context.Context, demandNew bool) error {
	object, gains, err := t.conditions.newestGains(ctx)
	if err != nil {
		return err
	}
	if t.reference != nil && t.reference.id == object.ID {
		if demandNew {
			return errors.New("it uploaded no gains")
		}
		return nil
	}
	config := t.simulation()
	rms, first := gainfit.Deviation(gains.Gain, config.Gains().Gain), t.reference == nil
	if t.reference = (&reference{object.ID, gains, map[uint32]stored.Digest{}}); first {
		t.checks.GainsBefore = rms
		return nil
	}
	t.checks.GainMaps, t.checks.GainsAfter = t.checks.GainMaps+1, max(t.checks.GainsAfter, rms)
	return judgeGains(t.checks.GainsBefore, rms, t.calibratedOn)
}

// judgeGains demands of a map that it halves the error, or lessens it if it was made of few clusters.
func judgeGains(before, after float64, clusters int) error {
	const enoughToHalve = 2_000_000
	most := before
	if clusters >= enoughToHalve {
		most /= 2
	}
	if !(after < most) {
		return fmt.Errorf("its gains, from %d clusters, are off by %.1f %% RMS, and must be by less than %.1f %%", clusters, 100*after, 100*most)
	}
	return nil
}
