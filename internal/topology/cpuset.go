package topology

import (
	"fmt"
	"strconv"
	"strings"
)

// CPUSet is a list of core numbers.
type CPUSet []int

// maxCPUs is the size of the kernel's default affinity mask.
const maxCPUs = 1024

// UnmarshalText reads the kernel's notation, such as "0-3,8".
func (s *CPUSet) UnmarshalText(text []byte) error {
	*s = nil
	for span := range strings.SplitSeq(string(text), ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(strings.TrimSpace(from))
		last, lastErr := strconv.Atoi(strings.TrimSpace(to))
		if firstErr != nil || lastErr != nil || first > last || last >= maxCPUs || len(*s) >= maxCPUs {
			return fmt.Errorf("%.60q is not a list of cores below %d, such as 0-3,8", text, maxCPUs)
		}
		for cpu := first; cpu <= last; cpu++ {
			*s = append(*s, cpu)
		}
	}
	return nil
}
