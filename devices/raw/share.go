package raw

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
)

// share is one of several parts into which the links are dealt. Its zero value has them all.
type share struct{ part, parts uint64 }

// UnmarshalText reads I/N.
func (s *share) UnmarshalText(text []byte) error {
	part, parts, _ := strings.Cut(string(text), "/")
	s.part, _ = strconv.ParseUint(strings.TrimSpace(part), 10, 32)
	s.parts, _ = strconv.ParseUint(strings.TrimSpace(parts), 10, 32)
	if s.part == 0 || s.part > s.parts {
		return fmt.Errorf("%q is not a share such as 1/3, 2/3 or 3/3", text)
	}
	return nil
}

// has deals by a hash, since subSpecs rise in steps that most numbers of parts divide.
func (s share) has(link tffile.Link) bool {
	const golden = 0x9E3779B1
	return s.parts == 0 || uint64(link.SubSpec*golden)*s.parts>>32 == s.part-1
}
