package logs

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	infoLoggerTimeout = time.Second
	redialPause       = 5 * time.Second
)

// InfoLogger sends entries to the node's daemon of ALICE's logging system, in its protocol 1.4.
type InfoLogger struct {
	// Socket is the daemon's, with @ for an abstract name.
	Socket string
	// Partition returns the environment that the run belongs to, or "".
	Partition func() string
	// Complain is told once of each outage, during which entries are not sent.
	Complain func(error)

	conn       net.Conn
	lastDial   time.Time
	complained bool
}

// Send is a [Sink].
func (l *InfoLogger) Send(entry *Entry) {
	var err error
	if l.conn == nil {
		if time.Since(l.lastDial) < redialPause {
			return
		}
		l.lastDial = time.Now()
		l.conn, err = net.DialTimeout("unix", l.Socket, infoLoggerTimeout)
	}
	if err == nil {
		_ = l.conn.SetWriteDeadline(time.Now().Add(infoLoggerTimeout)) // the write fails if this does
		if _, err = io.WriteString(l.conn, l.format(entry)); err != nil {
			_ = l.conn.Close()
			l.conn = nil
		}
	}
	if err != nil && !l.complained {
		l.Complain(err)
	}
	l.complained = err != nil
}

var separators = strings.NewReplacer("*", "?", "#", "?")

func (l *InfoLogger) format(e *Entry) string {
	// The levels are those that DPL gives these severities.
	severity, level := "D", "14"
	switch {
	case e.Level >= slog.LevelError:
		severity, level = "E", "2"
	case e.Level >= slog.LevelWarn:
		severity, level = "W", "11"
	case e.Level >= slog.LevelInfo:
		severity, level = "I", "13"
	}
	host, _ := os.Hostname() // the field may be empty
	run := os.Getenv("O2_RUN")
	if e.Run != 0 {
		run = fmt.Sprint(e.Run)
	}
	fields := []string{
		severity, level, fmt.Sprintf("%d.%06d", e.Time.Unix(), e.Time.Nanosecond()/1000), host, os.Getenv("O2_ROLE"),
		strconv.Itoa(cmp.Or(e.PID, os.Getpid())), os.Getenv("USER"), cmp.Or(os.Getenv("O2_SYSTEM"), "DPL"), fmt.Sprintf("%.31s", cmp.Or(e.Device, "supervisor")),
		os.Getenv("O2_DETECTOR"), cmp.Or(l.Partition(), os.Getenv("O2_PARTITION")), run, "", "", "", "",
	}
	var lines strings.Builder
	for line := range strings.SplitSeq(e.Words(), "\n") {
		fields[len(fields)-1] = line
		lines.WriteString("*1.4")
		for _, field := range fields {
			lines.WriteString("#" + separators.Replace(Printable(field)))
		}
		lines.WriteString("\n")
	}
	return lines.String()
}
