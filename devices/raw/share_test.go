package raw

import (
	"fmt"
	"testing"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
)

// FuzzShare checks that the shares of a number of parts deal out the TPC's links, each once and about evenly.
func FuzzShare(f *testing.F) {
	for _, text := range []string{"1/1", "2/2", " 3 / 4 ", "5/16", "0/1", "2/1", "1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var given share
		if given.UnmarshalText([]byte(text)) != nil || given.parts > 16 {
			return
		}
		const links = 720
		dealt := map[uint32]bool{}
		for part := range given.parts {
			var s share
			if err := s.UnmarshalText(fmt.Appendf(nil, "%d/%d", part+1, given.parts)); err != nil {
				t.Fatal(err)
			}
			before := len(dealt)
			for i := range uint32(links) {
				if s.has(tffile.Link{SubSpec: i*64 + 22}) {
					if dealt[i] {
						t.Fatalf("link %d is in two shares", i)
					}
					dealt[i] = true
				}
			}
			if got := len(dealt) - before; got > links*5/4/int(given.parts) {
				t.Errorf("share %d has %d links", part+1, got)
			}
		}
		if len(dealt) != links {
			t.Errorf("%d links are dealt", len(dealt))
		}
	})
}
