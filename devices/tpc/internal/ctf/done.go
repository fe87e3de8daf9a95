package ctf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/driftline-dpl/driftline/outfile"
)

// DoneRecords are the files that tell ALICE's transfer service that a CTF is whole.
//
// A record is written and synced before its CTF gets its final name, and gets its own just after.
// So a crash leaves neither a CTF unannounced nor a record without its CTF.
type DoneRecords struct {
	// Dir is where they go. If it is empty, none is written.
	Dir string
	// Period is the LHC period. Type and Priority are left out if empty.
	Period, Type, Priority string
}

const doneSuffix = ".done"

// check tests that records can be written for the CTFs of a folder.
func (d *DoneRecords) check(folder string) error {
	if d.Dir == "" {
		return nil
	}
	if strings.TrimSpace(d.Period) == "" {
		return errors.New("a .done record needs the LHC period: give the option period")
	}
	folder, err := filepath.Abs(folder)
	for _, text := range []string{d.Period, d.Type, d.Priority, folder} {
		if strings.ContainsFunc(text, unicode.IsControl) {
			return fmt.Errorf("%q has a control character, which a line of a .done record cannot hold", text)
		}
	}
	return err
}

func (d *DoneRecords) pathFor(ctfPath string) string {
	return filepath.Join(d.Dir, filepath.Base(ctfPath)+doneSuffix)
}

func (d *DoneRecords) remove(ctfPath string) error {
	if d.Dir == "" {
		return nil
	}
	return removeIfThere(d.pathFor(ctfPath))
}

// commit gives a finished CTF its name and announces it. The CTF is kept even if its record fails.
func (d *DoneRecords) commit(ctf *outfile.File) error {
	if d.Dir == "" {
		return ctf.Commit()
	}
	record, err := d.prepare(ctf)
	if err != nil {
		return errors.Join(fmt.Errorf("%s has no %s record: %w", ctf.Path, doneSuffix, err), ctf.Commit())
	}
	if err := ctf.Commit(); err != nil {
		return errors.Join(err, record.Discard())
	}
	return record.Commit()
}

func (d *DoneRecords) prepare(ctf *outfile.File) (*outfile.File, error) {
	text, err := d.text(ctf)
	if err != nil {
		return nil, err
	}
	record, err := outfile.Create(d.pathFor(ctf.Path))
	if err != nil {
		return nil, err
	}
	_, err = record.WriteString(text)
	if err = errors.Join(err, record.Sync(), outfile.SyncDir(d.Dir)); err != nil {
		return nil, errors.Join(err, record.Discard())
	}
	return record, nil
}

// text makes the record from the file itself, so that it serves after a crash too.
func (d *DoneRecords) text(ctf *outfile.File) (string, error) {
	path, pathErr := filepath.Abs(ctf.Path)
	info, err := ctf.Stat()
	if err = errors.Join(err, pathErr, d.check(filepath.Dir(path))); err != nil {
		return "", err
	}
	r, err := NewReader(ctf, info.Size())
	if err != nil {
		return "", err
	}
	var e Entry
	var orbits []string
	for number := range r.Entries() {
		s := entrySource{file: r.file, tree: r.tree, number: number}
		if s.header(&e); s.err != nil {
			return "", s.err
		}
		orbits = append(orbits, fmt.Sprint(e.FirstOrbit))
	}
	var text strings.Builder
	for _, line := range [][2]any{
		{"LHCPeriod", d.Period}, {"run", e.Run}, {"lurl", path}, {"type", d.Type}, {"ctime", time.Now().UnixMilli()},
		{"size", info.Size()}, {"priority", d.Priority}, {"det_composition", TPC}, {"TFOrbits", strings.Join(orbits, ",")},
	} {
		if line[1] != "" {
			fmt.Fprintf(&text, "%s: %v\n", line[0], line[1])
		}
	}
	return text.String(), nil
}

var announcedPath = regexp.MustCompile(`(?m)^lurl: (.*)\n`)

// recover completes the unfinished records whose CTFs have their final name, and drops the others.
func (d *DoneRecords) recover(ctfPattern string) error {
	return outfile.Folder{Dir: d.Dir}.Salvage(ctfPattern+doneSuffix, func(record *outfile.File) error {
		text, err := io.ReadAll(record)
		if err != nil {
			return errors.Join(err, record.Close())
		}
		if match := announcedPath.FindSubmatch(text); match != nil {
			_, finalErr := os.Stat(string(match[1]))
			_, partErr := os.Stat(string(match[1]) + outfile.PartSuffix)
			if finalErr == nil && partErr != nil {
				return record.Commit()
			}
		}
		return record.Discard()
	})
}
