package logs

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestWhatIsPrintedAndLoggedIsToldApart(t *testing.T) {
	var output bytes.Buffer
	var origin Origin
	origin.Run.Store(7)
	origin.Timeframe.Store(3)
	output.WriteString("half a line")
	origin.Logger(&output, slog.LevelInfo).WithGroup("fit").Warn("two\nlines \x1b[2J", "chi2", 1.5)
	entries := Parse(bytes.TrimSuffix(output.Bytes(), []byte("\n")))
	if len(entries) != 2 || !entries[0].Stray || entries[0].Message != "half a line" {
		t.Fatalf("got %+v", entries)
	}
	entries[1].Device, entries[1].PID = "fitter", 1
	if got, want := entries[1].Text(), `00:00:00.000 [fitter] warning: two\nlines \x1b[2J fit={"chi2":1.5} run=7 tf=3`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestABlockedSinkHoldsUpNobodyAndLearnsWhatItMissed(t *testing.T) {
	const entries = queueLength + 500
	unblock := make(chan struct{})
	var got []string
	hub := NewHub(func(e *Entry) {
		<-unblock
		got = append(got, e.Message)
	})
	for i := range entries {
		hub.Add(Entry{Device: "talker", Message: fmt.Sprint(i)})
	}
	if recent := hub.Recent("talker", "other"); len(recent) != keptEntries || recent[keptEntries-1].Message != fmt.Sprint(entries-1) {
		t.Errorf("%d entries are remembered", len(recent))
	}
	close(unblock)
	hub.Close()
	if want := fmt.Sprint(entries-len(got)+1, " messages were dropped"); !strings.HasPrefix(got[len(got)-1], want) {
		t.Errorf("the last of %d messages is %q", len(got), got[len(got)-1])
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("x\x1e1 2 {\"level\":\"INFO\",\"msg\":\"a#b\",\"n\":[1,\r2]}"))
	f.Fuzz(func(t *testing.T, line []byte) {
		for _, entry := range Parse(line) {
			var encoded bytes.Buffer
			JSONSink(&encoded)(&entry)
			if strings.ContainsAny(entry.Text(), "\n\r\x1b") || bytes.Count(encoded.Bytes(), []byte("\n")) != 1 {
				t.Fatalf("%q is not one line", line)
			}
			for message := range strings.Lines((&InfoLogger{Partition: func() string { return "" }}).format(&entry)) {
				if strings.Count(message, "#") != 16 || strings.Count(message, "*") != 1 {
					t.Fatalf("%q gave %q", line, message)
				}
			}
		}
	})
}
