package console

import (
	"time"

	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// point is the node's running totals and its memory at one time.
type point struct {
	Seconds      float64 `json:"seconds"`
	Timeframes   int     `json:"timeframes"`
	InputBytes   int64   `json:"input_bytes"`
	CPUSeconds   float64 `json:"cpu_seconds"`
	PoolBytes    int64   `json:"pool_bytes"`
	PrivateBytes int64   `json:"private_bytes"`
}

const (
	mostPoints = 1200
	// The first points come faster, so that a short job has some.
	earlyPoints, earlyPeriod = 40, 250 * time.Millisecond
)

func pointOf(status *supervisor.Status) point {
	p := point{Seconds: status.Seconds, Timeframes: status.Processed(), InputBytes: status.Processes[0].OutputBytes, PoolBytes: status.PoolBytes}
	for _, process := range status.Processes {
		p.CPUSeconds += process.CPUSeconds
		p.PrivateBytes += process.PrivateBytes
	}
	return p
}

// keepHistory covers the workflow's whole life, with fewer points the older they are.
func (c *Console) keepHistory() {
	for period, ended := time.Duration(0), false; !ended; {
		select {
		case <-time.After(period):
		case <-c.Node.Ended():
			ended = true
		}
		p := pointOf(c.Node.Status())
		c.lock.Lock()
		if ended && len(c.history) > 0 { // the memory is gone by now
			last := c.history[len(c.history)-1]
			p.PoolBytes, p.PrivateBytes = last.PoolBytes, last.PrivateBytes
		}
		if len(c.history) == mostPoints {
			for i := range mostPoints / 4 {
				c.history[i] = c.history[2*i]
			}
			c.history = append(c.history[:mostPoints/4], c.history[mostPoints/2:]...)
		}
		if c.history, period = append(c.history, p), time.Second; len(c.history) < earlyPoints {
			period = earlyPeriod
		}
		c.lock.Unlock()
	}
}
