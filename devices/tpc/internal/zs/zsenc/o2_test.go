package zsenc_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// O2's encoder numbers pages across endpoints, and ours within each. Nothing else may differ.
func TestDensePagesHaveO2sBytes(t *testing.T) {
	wiring, wiringErr := geometry.ReadWiring(refdata.Path(t, "tpc/wiring"))
	timeframes, err := tffile.ReadFile(refdata.Path(t, "tpc/pbpb-small/zs4.tf.zst"))
	if err := errors.Join(wiringErr, err); err != nil {
		t.Fatal(err)
	}
	var theirs []zsenc.Endpoint
	for _, block := range timeframes[0].Blocks { // one orbit, so a block for each endpoint
		theirs = append(theirs, zsenc.Endpoint{FEE: uint16(block.SubSpec), Blocks: [][]byte{block.Payload}})
	}
	config := zsenc.Config{Format: zspage.FormatDense, Wiring: wiring}
	var samples []zsenc.Sample
	for cru := range geometry.CRUs {
		decoded, _ := decode(t, config, theirs, cru)
		samples = append(samples, decoded...)
	}
	ours, err := zsenc.Encode(config, samples)
	if err != nil || len(samples) != 917226 {
		t.Fatalf("%d samples, %v", len(samples), err)
	}
	withoutCounters := func(endpoint zsenc.Endpoint) []byte {
		for page := range slices.Chunk(endpoint.Blocks[0], zspage.Size) {
			page[13], page[36], page[37] = 0, 0, 0
		}
		return endpoint.Blocks[0]
	}
	for i := range theirs {
		if ours[i].FEE != theirs[i].FEE || !bytes.Equal(withoutCounters(ours[i]), withoutCounters(theirs[i])) {
			t.Errorf("the pages of FEE %d differ", theirs[i].FEE)
		}
	}
}
