package dpltest

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/driftline-dpl/driftline/internal/port"
)

// host serves a device's calls.
type host struct {
	*memory
	*conditions
}

var lastSerial atomic.Uint64

func serialFor(cadence port.Cadence) uint64 {
	if cadence != port.Kept {
		return 0
	}
	return lastSerial.Add(1)
}

// conditions stands in for the database and the fetcher.
type conditions struct {
	decoder func(name string) *port.Decoder
	objects map[string]object
}

type object struct {
	body   []byte
	serial uint64
}

// SetCondition replaces the object of a path for the timeframes that follow.
func (d *Device) SetCondition(path string, body []byte) {
	d.conditions.objects[path] = object{body, serialFor(port.Kept)}
}

// Lookup implements port.Host.
func (c *conditions) Lookup(_ context.Context, _ port.Identity, wanted []port.Condition) (*port.Answers, error) {
	answers := &port.Answers{Found: make([]port.Found, len(wanted))}
	for i, condition := range wanted {
		if object, exists := c.objects[condition.Path]; exists {
			answers.Found[i] = port.Found{
				Object: port.Object{Path: condition.Path, ID: fmt.Sprint(object.serial)}, Server: "the test",
				Body: func(context.Context) ([]byte, error) { return object.body, nil },
			}
		} else if len(c.objects) > 0 && !condition.Optional {
			return nil, fmt.Errorf("the test has no object for %s", condition.Path)
		}
	}
	return answers, nil
}

// values returns what the fetcher would send for a condition.
func (c *conditions) values(condition port.Condition) (values []Value, err error) {
	ctx := context.Background()
	answers, err := c.Lookup(ctx, port.Identity{}, []port.Condition{condition})
	if err != nil || answers.Found[0].Body == nil {
		return nil, err
	}
	err = answers.Found[0].Decode(ctx, func(body []byte) error {
		data, err := c.decoder(condition.Decoder).Decode(body)
		if err == nil {
			data.Serial = c.objects[condition.Path].serial
			values = []Value{{data: *data}}
		}
		return err
	})
	return values, err
}
