package tpc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/dustin/go-humanize/english"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl/app"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

var ctfInspector = app.Inspector{
	Kind:       "CTF and other ROOT files",
	Recognises: func(head []byte) bool { return bytes.HasPrefix(head, []byte(rootio.Magic)) },
	Inspect: func(w io.Writer, path string) error {
		err := inspectCTF(w, path)
		if errors.Is(err, ctf.ErrNotCTF) {
			err = inspectROOT(w, path)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	},
}

const ctfRow = "%6v %8v %10v %11v %8v %10v %9v %9v %10v %15v %11v  %v\n"

// inspectCTF lists the entries, and decodes those that need no dictionary in order to check them.
func inspectCTF(w io.Writer, path string) error {
	file, err := ctf.Open(path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	file.Threads = runtime.GOMAXPROCS(0)
	fmt.Fprintf(w, "%s: CTF with %s\n", path, english.Plural(int(file.Entries()), "timeframe", ""))
	fmt.Fprintf(w, ctfRow, "entry", "run", "counter", "first orbit", "tracks", "clusters", "triggers", "field/kG", "length", "created/ms", "bytes", "coding")
	var clusters, blockBytes int64
	var detectors ctf.Detectors
	unsound := 0
	for number := range file.Entries() {
		entry, err := file.Entry(number)
		if err == nil && entry.Detectors&ctf.TPC != 0 && !entry.NeedsDictionary() {
			err = file.Decode(entry, tpcdata.NewCompressed(entry.Size))
		}
		if err != nil {
			fmt.Fprintf(w, "%6d %v\n", number+1, err)
			unsound++
			continue
		}
		printCTFEntry(w, number, entry)
		clusters, blockBytes = clusters+int64(entry.Size.Attached+entry.Size.Unattached), blockBytes+entry.Bytes()
		detectors |= entry.Detectors
	}
	fmt.Fprintf(w, "%d TPC clusters in %d bytes, %.3f each\n", clusters, blockBytes, float64(blockBytes)/float64(max(clusters, 1)))
	if others := detectors &^ ctf.TPC; others != 0 {
		fmt.Fprintf(w, "Data of %v was passed over.\n", others)
	}
	if file.Damage() == nil && unsound > 0 {
		return fmt.Errorf("%d of %d timeframes cannot be read", unsound, file.Entries())
	}
	return file.Damage()
}

func printCTFEntry(w io.Writer, number int64, e *ctf.Entry) {
	field, length, coding := "unknown", "unknown", e.Coding()
	if e.Bz != tpcdata.NotRecorded {
		field = fmt.Sprint(e.Bz)
	}
	if e.MaxTimeBin != tpcdata.NotRecorded {
		length = lengthText(e.MaxTimeBin)
	}
	if e.Detectors&ctf.TPC == 0 {
		field, length, coding = "-", "-", "no TPC data"
	} else if e.NeedsDictionary() {
		coding += " (not checked)"
	}
	fmt.Fprintf(w, ctfRow, number+1, e.Run, e.Counter, e.FirstOrbit, e.Size.Tracks, e.Size.Attached+e.Size.Unattached,
		e.Size.Triggers, field, length, e.CreatedMs, e.Bytes(), coding)
}

// inspectROOT lists the objects of a ROOT file, and names the dictionary in it if there is one.
func inspectROOT(w io.Writer, path string) error {
	source, err := ctf.OpenSource(path)
	if err != nil {
		return err
	}
	defer source.Close() //nolint:errcheck // only read
	file, err := rootio.Open(source, source.Size())
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "%s: ROOT file with %s\n", path, english.Plural(len(file.Keys), "object", ""))
	for _, key := range file.Keys {
		fmt.Fprintf(w, "  %q of class %q, %d bytes\n", key.Name, key.Class, key.PlainBytes)
	}
	if dictionary, err := ctf.ReadDictionary(source, source.Size()); err == nil {
		fmt.Fprintf(w, "It is %v.\n", dictionary)
	}
	return file.Damage
}
