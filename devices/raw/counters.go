package raw

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// counters is a set of timeframe counters. If it is empty, it has them all.
type counters []span

type span struct{ first, last uint32 }

// UnmarshalText reads numbers and ranges, such as "1,5,10-20".
func (c *counters) UnmarshalText(text []byte) error {
	*c = nil
	for item := range strings.SplitSeq(string(text), ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 32)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 32)
		if firstErr != nil || lastErr != nil || first > last {
			return fmt.Errorf("%q is neither a counter nor a rising range such as 10-20", item)
		}
		*c = append(*c, span{uint32(first), uint32(last)})
	}
	return nil
}

func (c counters) has(counter uint32) bool {
	return len(c) == 0 || slices.ContainsFunc(c, func(s span) bool { return s.first <= counter && counter <= s.last })
}
