package mllog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/driftline-dpl/driftline/internal/textlines"
)

// longestLine is generous, because other output may share the log.
const longestLine = 64 << 20

// parse returns the checked runs in a text, of which several may follow each other.
func parse(path string, text io.Reader) (runs []*Run) {
	var current *checker
	begin := func(line int) {
		if current != nil {
			current.finish()
		}
		current = newChecker(path, line)
		runs = append(runs, current.Run)
	}
	lines, number := textlines.NewScanner(text), 0
	for lines.Buffer(nil, longestLine); lines.Scan(); {
		number++
		// A log that was cut off and joined to another has two markers on a line.
		_, marked, found := bytes.Cut(lines.Bytes(), []byte(marker))
		if !found {
			continue
		}
		for piece := range bytes.SplitSeq(marked, []byte(marker)) {
			e, err := parseEvent(piece)
			if _, ours := eventTypes[e.Key]; err == nil && !ours {
				continue
			}
			if current == nil || err == nil && current.endsBefore(e.Key) {
				begin(number)
			}
			if current.line = number; err != nil {
				current.faultf("%v", err)
			} else {
				current.add(e)
			}
		}
	}
	if err := lines.Err(); err != nil {
		if current == nil {
			begin(number)
		}
		current.line = number + 1
		current.faultf("reading: %v", err)
	}
	if current != nil {
		current.finish()
	}
	return runs
}

// parseEvent ignores what follows the object, such as the codes of a terminal.
func parseEvent(text []byte) (e event, err error) {
	var object json.RawMessage
	var fields map[string]json.RawMessage
	if err := json.NewDecoder(bytes.NewReader(text)).Decode(&object); errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return e, errors.New("the event is cut off")
	} else if err != nil {
		return e, fmt.Errorf("the event is not JSON: %w", err)
	}
	if json.Unmarshal(object, &fields) != nil {
		return e, errors.New("the event is not a JSON object")
	}
	for _, name := range []string{"time_ms", "event_type", "key", "value", "metadata"} {
		if fields[name] == nil {
			return e, fmt.Errorf("the event lacks %s", name)
		}
	}
	if err := json.Unmarshal(object, &e); err != nil {
		return e, fmt.Errorf("the event is malformed: %w", err)
	}
	return e, nil
}

// printable keeps text from a log, or a file's name, from steering a terminal or breaking a table.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
