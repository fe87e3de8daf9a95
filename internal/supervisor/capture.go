package supervisor

import (
	"bufio"
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/port"
)

// capture passes on what a process prints and logs, and remembers the end of it.
type capture struct {
	done chan struct{}
	hub  *logs.Hub
	name string
	pid  int
	// expendable says that a flood slows the process, rather than the supervisor that reads it.
	expendable bool
	// run is the number of the one under way, for lines that do not say.
	run *atomic.Uint32
	// heldBack counts the lines that the flood guard has not yet owned up to.
	heldBack atomic.Int64

	lock  sync.Mutex
	lines [][]byte
	// crashSeen is when the first of the lines was found to start a crash message.
	crashSeen time.Time
}

const (
	keptLines    = 20
	maxLineBytes = 32 << 10

	// The flood guard lets a burst through that is long enough for a process's stacks.
	floodBurst, floodLinesPerSecond = 1000, 20
	floodReportPeriod               = 5 * time.Second
	// An expendable process pauses for floodPause after each floodPauseBytes that are held back.
	floodPause, floodPauseBytes = 10 * time.Millisecond, 4 << 10

	// crashTime is how long a crash message may take. After that, the process has lived on.
	crashTime = 2 * time.Second
)

var crashStart = regexp.MustCompile(`^(panic: |fatal error: |unexpected fault address |SIG[A-Z]+: )`)

// scanPieces is bufio.ScanLines, but cuts a line that is too long.
func scanPieces(data []byte, atEOF bool) (int, []byte, error) {
	return bufio.ScanLines(data, atEOF || len(data) >= maxLineBytes)
}

func (c *capture) read(printed *os.File) {
	defer close(c.done)
	defer c.reportFlood()
	defer func() { _ = printed.Close() }()
	guard, lines := rate.NewLimiter(floodLinesPerSecond, floodBurst), bufio.NewScanner(printed)
	lines.Split(scanPieces)
	for unpaused := 0; lines.Scan(); {
		if c.keep(lines.Bytes()); guard.Allow() {
			for _, entry := range logs.Parse(lines.Bytes()) {
				c.add(entry)
			}
			continue
		}
		if c.heldBack.Add(1) == 1 {
			time.AfterFunc(floodReportPeriod, c.reportFlood)
		}
		if unpaused += len(lines.Bytes()) + 1; c.expendable && unpaused >= floodPauseBytes {
			unpaused = 0
			time.Sleep(floodPause)
		}
	}
}

func (c *capture) add(entry logs.Entry) {
	if entry.Device, entry.PID = c.name, c.pid; entry.Run == 0 {
		entry.Run = c.run.Load()
	}
	c.hub.Add(entry)
}

func (c *capture) reportFlood() {
	if n := c.heldBack.Swap(0); n > 0 {
		c.add(logs.Entry{Level: slog.LevelWarn, Message: fmt.Sprintf("%d lines were held back, since it prints over %d a second", n, floodLinesPerSecond)})
	}
}

func (c *capture) keep(line []byte) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if len(c.lines) == keptLines {
		if crashStart.Match(c.lines[0]) { // the Go runtime's crash message says most at its start
			if c.crashSeen = cmp.Or(c.crashSeen, time.Now()); time.Since(c.crashSeen) < crashTime {
				return
			}
		}
		c.lines, c.crashSeen = slices.Delete(c.lines, 0, 1), time.Time{}
	}
	c.lines = append(c.lines, slices.Clone(line))
}

func (c *capture) last() (lines []string) {
	c.lock.Lock()
	defer c.lock.Unlock()
	for _, line := range c.lines {
		for _, entry := range logs.Parse(line) {
			lines = append(lines, fmt.Sprintf("%.1000s", logs.Printable(entry.Words())))
		}
	}
	return lines
}

func (c *capture) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// say logs a message of the supervisor's own.
func (s *supervisor) say(entry logs.Entry) {
	if entry.Run == 0 {
		entry.Run = s.runNumber.Load()
	}
	s.Log.Add(entry)
}

func (s *supervisor) inform(message string) { s.say(logs.Entry{Message: message}) }

// warn logs a warning about a replica, which the message names.
func (s *supervisor) warn(about *slot, message string) {
	s.say(logs.Entry{Level: slog.LevelWarn, Device: about.name, Timeframe: about.meter.call.Timeframe, Message: message})
}

// logOptions says what each device is configured with.
func (s *supervisor) logOptions() {
	for _, slot := range s.slots {
		options := slot.device.EffectiveOptions()
		if slot.replica > 0 || len(options) == 0 || slot.device.Severity > slog.LevelInfo || slot.device.Type.Name == port.FetcherType {
			continue
		}
		message := "options of " + slot.device.Name + ":"
		for _, name := range slices.Sorted(maps.Keys(options)) {
			message += " " + name + "=" + strings.Join(options[name], ",")
		}
		s.say(logs.Entry{Device: slot.name, Message: message})
	}
}
