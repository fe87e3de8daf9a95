// Package rawtest gives tests ZS payloads, from the reference data or from samples.
package rawtest

import (
	"testing"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// A Timeframe is the input of the cluster finder.
type Timeframe struct {
	Payloads   []zs.Payload
	FirstOrbit uint32
}

// Read returns the timeframes of a reference file, such as "tpc/pp/zs4.tf.zst".
func Read(tb testing.TB, name string) []Timeframe {
	tb.Helper()
	stored, err := tffile.ReadFile(refdata.Path(tb, name))
	if err != nil {
		tb.Fatal(err)
	}
	timeframes := make([]Timeframe, len(stored))
	for i, tf := range stored {
		timeframes[i].FirstOrbit = tf.FirstOrbit
		for _, block := range tf.Blocks {
			timeframes[i].Payloads = append(timeframes[i].Payloads, zs.Payload{Data: block.Payload, Offset: block.Offset})
		}
	}
	return timeframes
}

// Wiring returns the detector's wiring map from the reference data.
func Wiring(tb testing.TB) *geometry.Wiring {
	tb.Helper()
	wiring, err := geometry.ReadWiring(refdata.Path(tb, "tpc/wiring"))
	if err != nil {
		tb.Fatal(err)
	}
	return wiring
}

// Payloads gives blocks of pages the offsets that they would have end to end.
func Payloads(blocks ...[]byte) []zs.Payload {
	payloads, offset := make([]zs.Payload, len(blocks)), 0
	for i, block := range blocks {
		payloads[i] = zs.Payload{Data: block, Offset: int64(offset)}
		offset += len(block)
	}
	return payloads
}

// Encode returns the blocks of pages that hold the samples, without those of endpoints that have none.
func Encode(tb interface{ Fatal(...any) }, config zsenc.Config, samples []zsenc.Sample) [][]byte {
	const emptyPage = 64
	endpoints, err := zsenc.Encode(config, samples)
	if err != nil {
		tb.Fatal(err)
	}
	var blocks [][]byte
	for _, endpoint := range endpoints {
		for _, block := range endpoint.Blocks {
			if len(block) > emptyPage {
				blocks = append(blocks, block)
			}
		}
	}
	return blocks
}
