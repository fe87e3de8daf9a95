package raw

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/dpl"
)

// ballot finds a timeframe's identity. Each block repeats it, and the majority of links decides,
// so that one link that is out of step cannot shift all the others.
type ballot struct {
	orbit, counter, run poll
	// pageOrbit is the earliest orbit of a page, for blocks whose headers give no first orbit.
	pageOrbit    uint32
	hasPageOrbit bool
}

func (b *ballot) add(header *tffile.Header) {
	if header.HasOrbit() {
		b.orbit.add(header.FirstOrbit, header.Link)
	}
	if header.Counter != 0 {
		b.counter.add(header.Counter, header.Link)
	}
	if header.Run != 0 {
		b.run.add(header.Run, header.Link)
	}
}

// addPage looks at the raw data header that starts a payload.
func (b *ballot) addPage(payload []byte) {
	const rdhSize, atOrbit = 64, 20
	if len(payload) < rdhSize || payload[0] != 6 && payload[0] != 7 {
		return
	}
	if orbit := binary.LittleEndian.Uint32(payload[atOrbit:]); !b.hasPageOrbit || int32(orbit-b.pageOrbit) < 0 {
		b.pageOrbit, b.hasPageOrbit = orbit, true
	}
}

// count returns the identity, and errors that name the links that disagree with it.
func (b *ballot) count(previous dpl.Identity) (identity dpl.Identity, dissent []error) {
	identity.FirstOrbit, identity.Run = previous.FirstOrbit, previous.Run
	if b.hasPageOrbit {
		identity.FirstOrbit = b.pageOrbit
	}
	dissent = slices.Concat(
		b.orbit.decide("first orbit", &identity.FirstOrbit),
		b.counter.decide("counter", &identity.Counter),
		b.run.decide("run", &identity.Run))
	return identity, dissent
}

// poll has a vote for each run of blocks with the same link and value.
type poll []vote

type vote struct {
	value uint32
	link  tffile.Link
}

func (p *poll) add(value uint32, link tffile.Link) {
	if v := (vote{value, link}); len(*p) == 0 || (*p)[len(*p)-1] != v {
		*p = append(*p, v)
	}
}

// decide sets the result, unless there is no vote. A tie goes to the value that got there first.
func (p poll) decide(field string, result *uint32) []error {
	const maxNamed = 20
	counts, most := map[uint32]int{}, 0
	for _, v := range p {
		if counts[v.value]++; counts[v.value] > most {
			*result, most = v.value, counts[v.value]
		}
	}
	if most == len(p) {
		return nil
	}
	var named []string
	for _, v := range p {
		if v.value != *result && len(named) < maxNamed {
			named = append(named, fmt.Sprintf("%v says %d", v.link, v.value))
		}
	}
	if unnamed := len(p) - most - len(named); unnamed > 0 {
		named = append(named, fmt.Sprintf("and %d more differ", unnamed))
	}
	return []error{fmt.Errorf("links disagree on the %s: %d say %d, but %s", field, most, *result, strings.Join(named, ", "))}
}
