package calibration

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/ccdb"
)

// instant is a time as people type it, in ms since 1970.
type instant int64

func (i *instant) UnmarshalText(text []byte) error {
	typed := strings.ToUpper(strings.TrimSpace(string(text)))
	ms, err := strconv.ParseInt(typed, 10, 64)
	switch typed {
	case "NOW":
		ms, err = time.Now().UnixMilli(), nil
	case "FOREVER":
		ms, err = ccdb.Forever, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04Z07:00", time.DateOnly} {
		if parsed, failure := time.Parse(layout, typed); failure == nil {
			ms, err = parsed.UnixMilli(), nil
		}
	}
	if err != nil || ms < 0 {
		return fmt.Errorf("%.100q is not a time: give milliseconds since 1970, a day in UTC such as 2024-11-06, a time with its zone such as 2024-11-06T12:30:00Z, now or forever", text)
	}
	*i = instant(ms)
	return nil
}

// String gives a form that UnmarshalText reads.
func (i instant) String() string {
	if int64(i) == ccdb.Forever {
		return "forever"
	}
	if at := time.UnixMilli(int64(i)).UTC(); at.Year() > 1970 && at.Year() < 10000 {
		return at.Format("2006-01-02T15:04:05.999Z")
	}
	return strconv.FormatInt(int64(i), 10)
}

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
	return metadata, ccdb.CheckMetadata(metadata)
}
