package supervisor

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"sync"
)

// capture passes on what a process prints, under its name, and remembers the end of it.
type capture struct {
	done chan struct{}

	lock  sync.Mutex
	lines []string
}

const (
	keptLines    = 20
	maxLineBytes = 4096
)

var crashStart = regexp.MustCompile(`^(panic: |fatal error: |unexpected fault address |SIG[A-Z]+: )`)

func startCapture(printed *os.File, console io.Writer, name string) *capture {
	c := &capture{done: make(chan struct{})}
	go func() {
		defer close(c.done)
		defer func() { _ = printed.Close() }()
		reader := bufio.NewReaderSize(printed, maxLineBytes)
		for {
			line, _, err := reader.ReadLine() // a longer line comes in pieces
			if err != nil {
				return
			}
			c.keep(string(line))
			fmt.Fprintf(console, "[%s] %s\n", name, line)
		}
	}()
	return c
}

func (c *capture) keep(line string) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if len(c.lines) == keptLines {
		if crashStart.MatchString(c.lines[0]) { // the Go runtime's crash message says most at its start
			return
		}
		c.lines = slices.Delete(c.lines, 0, 1)
	}
	c.lines = append(c.lines, line)
}

func (c *capture) last() []string {
	c.lock.Lock()
	defer c.lock.Unlock()
	return slices.Clone(c.lines)
}

func (c *capture) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}
