package mllog

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// Log writes the events of one run as they happen, so that a crash leaves a log that is seen to be cut off.
// Its methods may be called concurrently, and do nothing on a nil Log. [Log.Close] returns the first error in writing.
type Log struct {
	lock   sync.Mutex
	file   *os.File
	last   int64
	events int
	err    error
}

// Header is what a log begins with.
type Header struct {
	// Benchmark is "fst" or "bench".
	Benchmark string
	Seed      uint64
	// Settings is a struct or map with whatever else shapes the work. It should have no paths.
	Settings any
	// System is filled in by [Describe] if it is nil.
	System *System
}

// Create begins a log and its set-up. The path "-" is standard output, and "" gives a nil Log.
func Create(path string, overwrite bool, header Header) (*Log, error) {
	if path == "" {
		return nil, nil
	}
	file, err := create(path, overwrite)
	if err != nil {
		return nil, err
	}
	if header.System == nil {
		header.System = Describe()
	}
	l := &Log{file: file}
	l.write(point, keyBenchmark, header.Benchmark, metadata{})
	l.write(point, keySystem, header.System, metadata{})
	l.write(point, keySeed, header.Seed, metadata{})
	l.write(point, keySettings, header.Settings, metadata{})
	l.write(intervalStart, keyInitStart, nil, metadata{})
	if l.err != nil {
		return nil, l.Close(l.err)
	}
	return l, nil
}

func create(path string, overwrite bool) (*os.File, error) {
	if path == "-" {
		return os.Stdout, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_EXCL
	if overwrite {
		flags = os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	}
	file, err := os.OpenFile(path, flags, 0o666)
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s exists; give --overwrite to replace it", path)
	}
	return file, err
}

// Input logs the SHA-256 of an input's parts, one after another.
func (l *Log) Input(name string, parts ...[]byte) {
	if l == nil {
		return
	}
	sum := sha256.New()
	for _, part := range parts {
		sum.Write(part)
	}
	l.write(point, keyInput, fmt.Sprintf("sha256:%x", sum.Sum(nil)), metadata{Name: name})
}

// InputFiles is [Log.Input] for the contents of files.
func (l *Log) InputFiles(name string, paths ...string) error {
	if l == nil {
		return nil
	}
	sum := sha256.New()
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		_, err = io.Copy(sum, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	l.write(point, keyInput, fmt.Sprintf("sha256:%x", sum.Sum(nil)), metadata{Name: name})
	return nil
}

// Start ends the set-up and begins the run. Blocks, measurements and quality results come after it.
func (l *Log) Start() {
	if l == nil {
		return
	}
	l.write(intervalEnd, keyInitStop, nil, metadata{})
	l.write(intervalStart, keyRunStart, nil, metadata{})
}

// Block begins a named part of the run, and returns the function that ends it.
func (l *Log) Block(name string) (stop func()) {
	l.write(intervalStart, keyBlockStart, nil, metadata{Name: name})
	return func() { l.write(intervalEnd, keyBlockStop, nil, metadata{Name: name}) }
}

// Measure logs times.
func (l *Log) Measure(m Measurement) { l.write(point, keyMeasurement, m, metadata{}) }

// Exact logs whether a result equals its reference, bit for bit. The floor is true.
func (l *Log) Exact(name string, equal bool) { l.write(point, keyExact, equal, metadata{Name: name}) }

// Efficiency logs the share of findable particles that have a track. The floor is [LeastEfficiency].
func (l *Log) Efficiency(name string, share float64) {
	l.write(point, keyEfficiency, share, metadata{Name: name})
}

// Lost logs how many timeframes did not end as they should have. The floor is 0.
func (l *Log) Lost(name string, timeframes int) {
	l.write(point, keyLost, timeframes, metadata{Name: name})
}

// Note logs any other fact, which is neither checked nor compared.
func (l *Log) Note(name string, value any) { l.write(point, keyNote, value, metadata{Name: name}) }

// Close ends the log with the run's outcome, which is nil for success.
func (l *Log) Close(outcome error) error {
	if l == nil {
		return nil
	}
	status := metadata{Status: success}
	if outcome = cmp.Or(outcome, l.err); outcome != nil {
		status = metadata{Status: aborted, Error: outcome.Error()}
	}
	l.write(intervalEnd, keyRunStop, nil, status)
	if l.file == os.Stdout {
		return l.err
	}
	return errors.Join(l.err, l.file.Close())
}

func (l *Log) write(eventType, key string, value any, about metadata) {
	if l == nil {
		return
	}
	l.lock.Lock()
	defer l.lock.Unlock()
	l.last = max(l.last, time.Now().UnixMilli()) // the clock may be set back
	if key == keyRunStop {
		about.Events = l.events
	}
	l.events++
	text, err := json.Marshal(value)
	if err == nil {
		text, err = json.Marshal(event{Time: l.last, Type: eventType, Key: key, Value: text, Metadata: about})
	}
	if err == nil {
		// A marker within a string is escaped, because readers look for it anywhere.
		_, err = fmt.Fprintf(l.file, "%s %s\n", marker, bytes.ReplaceAll(text, []byte(marker), []byte(`\u003a`+marker[1:])))
	}
	if err != nil && l.err == nil {
		l.err = fmt.Errorf("logging %s: %w", key, err)
	}
}
