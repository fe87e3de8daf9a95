package calibration

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// network is an address, or a range of them in CIDR notation.
type network struct{ netip.Prefix }

func (n *network) UnmarshalText(text []byte) (err error) {
	typed := strings.TrimSpace(string(text))
	if address, err := netip.ParseAddr(typed); err == nil {
		n.Prefix = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
		return nil
	}
	if n.Prefix, err = netip.ParsePrefix(typed); err != nil {
		return fmt.Errorf("%.100q is neither an address such as 127.0.0.1 nor a range such as 10.1.0.0/16", text)
	}
	return nil
}

// cleanPath drops the spaces and slashes that people leave around a path.
func cleanPath(path string) string { return strings.Trim(strings.TrimSpace(path), "/") }

// pairs is metadata typed as KEY=VALUE.
type pairs []string

func (p pairs) metadata() (map[string]string, error) {
	metadata := map[string]string{}
	for _, pair := range p {
		key, value, ok := strings.Cut(pair, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if earlier, repeated := metadata[key]; !ok || repeated && earlier != value {
			return nil, fmt.Errorf("%w --meta %.300q: give KEY=VALUE, once for each key", ccdb.ErrInvalid, pair)
		}
		metadata[key] = value
	}
	return metadata, protocol.CheckMetadata(metadata)
}
