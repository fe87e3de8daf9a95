// Package logs merges what the processes of a node say into one log.
package logs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
)

// Entry is one message.
type Entry struct {
	Time  time.Time  `json:"time"`
	Level slog.Level `json:"level"`
	// Device is the replica that it came from or, if it is the supervisor's, that it is about.
	Device string `json:"device,omitempty"`
	// PID is 0 for the supervisor.
	PID       int    `json:"pid,omitempty"`
	Run       uint32 `json:"run,omitempty"`
	Timeframe uint32 `json:"timeframe,omitempty"`
	Message   string `json:"msg"`
	// Fields has the attributes that were logged.
	Fields map[string]json.RawMessage `json:"fields,omitempty"`
	// Stray says that it was printed, not logged.
	Stray bool `json:"stray,omitempty"`
}

// mark starts a line that a [Origin] has logged.
const mark = "\x1e"

// Origin is where a device's process stands, for the messages that it logs.
type Origin struct {
	Run, Timeframe atomic.Uint32
	out            io.Writer
}

// Logger returns a logger whose lines [Parse] reads.
func (o *Origin) Logger(out io.Writer, level slog.Leveler) *slog.Logger {
	o.out = out
	return slog.New(slog.NewJSONHandler(o, &slog.HandlerOptions{Level: level}))
}

func (o *Origin) Write(record []byte) (int, error) {
	_, err := fmt.Fprintf(o.out, "%s%d %d %s", mark, o.Run.Load(), o.Timeframe.Load(), record)
	return len(record), err
}

// Parse returns the entries in a line of a device's output: what it printed, then what it logged.
func Parse(line []byte) (entries []Entry) {
	printed, logged, marked := bytes.Cut(line, []byte(mark))
	entry, sound := parseLogged(logged)
	if !marked || !sound {
		printed = line
	}
	if len(printed) > 0 {
		entries = append(entries, Entry{Message: string(printed), Stray: true})
	}
	if sound {
		entries = append(entries, entry)
	}
	return entries
}

func parseLogged(line []byte) (entry Entry, sound bool) {
	rest := bytes.NewBuffer(line)
	if _, err := fmt.Fscan(rest, &entry.Run, &entry.Timeframe); err != nil || json.Unmarshal(rest.Bytes(), &entry.Fields) != nil {
		return entry, false
	}
	sound = json.Unmarshal(entry.Fields[slog.LevelKey], &entry.Level) == nil && json.Unmarshal(entry.Fields[slog.MessageKey], &entry.Message) == nil
	for _, key := range []string{slog.TimeKey, slog.LevelKey, slog.MessageKey} {
		delete(entry.Fields, key)
	}
	return entry, sound
}

// Words returns the message and its fields.
func (e *Entry) Words() string {
	words := []string{e.Message}
	for _, key := range slices.Sorted(maps.Keys(e.Fields)) {
		words = append(words, key+"="+string(e.Fields[key]))
	}
	return strings.Join(words, " ")
}

// Text returns the entry as one line for a terminal.
func (e *Entry) Text() string {
	line := e.Time.Format("15:04:05.000 ")
	if e.PID != 0 {
		line += "[" + e.Device + "] "
	}
	switch {
	case e.Level >= slog.LevelError:
		line += "error: "
	case e.Level >= slog.LevelWarn:
		line += "warning: "
	case e.Level < slog.LevelInfo:
		line += "debug: "
	}
	line += Printable(e.Words())
	if e.PID != 0 && e.Run != 0 {
		line += fmt.Sprint(" run=", e.Run)
	}
	if e.PID != 0 && e.Timeframe != 0 {
		line += fmt.Sprint(" tf=", e.Timeframe)
	}
	return line
}

// Printable escapes what would steer a terminal or start another line.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) && r != '\t' {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
