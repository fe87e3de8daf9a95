package transport

import (
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
)

func TestATimeframeDamagedOnAllSendersFitsInAMessage(t *testing.T) {
	causes := slices.Repeat([]string{"tf-reader: " + strings.Repeat("é", 1000)}, 8)
	description := manifest{Values: []value{{Descriptor: "TPC/RAWDATA", Lengths: []int{20, 1 << 24}}}, Causes: summarize(causes)}
	piece := assign.Piece{
		Sender: "readout-999", Access: assign.Access{Subject: strings.Repeat("s", 70), Address: "10.100.100.100:40000", Token: strings.Repeat("t", 26)},
		Manifest: encode(description),
	}
	if size := len(encode(assign.Order{Take: &assign.Assignment{Pieces: slices.Repeat([]assign.Piece{piece}, maxSenders)}})); size > chunkBytes {
		t.Errorf("the assignment has %d bytes", size)
	}
	if !strings.HasPrefix(description.Causes[0], "tf-reader: éé") {
		t.Errorf("the cause has become %q", description.Causes)
	}
}
