package zs

import (
	"cmp"
	"slices"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// A triggerWord lists up to eight triggers of one orbit.
type triggerWord struct {
	orbit   int32
	entries [8]uint16
}

// Triggers returns the triggers on the good pages. Every endpoint repeats the same words, so each
// distinct word counts once. As in O2, a word counts only if its first entry is valid.
func (x *Index) Triggers() *tpcdata.Triggers {
	const valid, typeShift, bcBits = 1 << 15, 12, 0xFFF
	var words []triggerWord
	for p := range x.good {
		if p.flags&zspage.FlagTrigger == 0 {
			continue
		}
		word := triggerWord{orbit: p.orbit}
		for i := range word.entries {
			word.entries[i] = le.Uint16(p.data[p.payloadEnd()+2*i:])
		}
		if word.entries[0]&valid != 0 {
			words = append(words, word)
		}
	}
	slices.SortFunc(words, func(a, b triggerWord) int {
		return cmp.Or(cmp.Compare(a.orbit, b.orbit), cmp.Compare(a.entries[0]&bcBits, b.entries[0]&bcBits),
			slices.Compare(a.entries[:], b.entries[:]))
	})

	triggers := new(tpcdata.Triggers)
	for _, word := range slices.Compact(words) {
		for _, entry := range word.entries {
			if entry&valid != 0 {
				triggers.Orbit = append(triggers.Orbit, x.window.FirstOrbit+uint32(word.orbit))
				triggers.BunchCrossing = append(triggers.BunchCrossing, entry&bcBits)
				triggers.Type = append(triggers.Type, uint8(entry&^valid>>typeShift))
			}
		}
	}
	return triggers
}
