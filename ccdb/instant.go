package ccdb

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Instant is a time as people type it, in ms since 1970.
type Instant int64

// UnmarshalText reads milliseconds, a day in UTC, a time with its zone, "now" or "forever".
func (i *Instant) UnmarshalText(text []byte) error {
	typed := strings.ToUpper(strings.TrimSpace(string(text)))
	ms, err := strconv.ParseInt(typed, 10, 64)
	switch typed {
	case "NOW":
		ms, err = time.Now().UnixMilli(), nil
	case "FOREVER":
		ms, err = Forever, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04Z07:00", time.DateOnly} {
		if parsed, failure := time.Parse(layout, typed); failure == nil {
			ms, err = parsed.UnixMilli(), nil
		}
	}
	if err != nil || ms < 0 {
		return fmt.Errorf("%.100q is not a time: give milliseconds since 1970, a day in UTC such as 2024-11-06, a time with its zone such as 2024-11-06T12:30:00Z, now or forever", text)
	}
	*i = Instant(ms)
	return nil
}

// String gives a form that UnmarshalText reads.
func (i Instant) String() string {
	if int64(i) == Forever {
		return "forever"
	}
	if at := time.UnixMilli(int64(i)).UTC(); at.Year() > 1970 && at.Year() < 10000 {
		return at.Format("2006-01-02T15:04:05.999Z")
	}
	return strconv.FormatInt(int64(i), 10)
}
