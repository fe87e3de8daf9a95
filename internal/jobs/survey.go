package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/outfile"
)

const pinName = "pin.json"

// pin is what the output folder remembers of its job.
type pin struct {
	// Nonce tells the job from an earlier one in a folder of the same name.
	Nonce      string            `json:"nonce"`
	Definition Definition        `json:"definition"`
	Provenance map[string]string `json:"provenance"`
	NotAfter   int64             `json:"not_after,omitempty"`
	Entries    []entry           `json:"entries"`
}

// Survey is a locked output folder, and what is missing in it.
type Survey struct {
	output output
	lock   *os.File
	pin    pin
	// Fresh says that the folder had no job before.
	Fresh bool

	// named has the numbers of the inputs that the command names, and done has the committed ones.
	named []int
	done  map[int]*verdict
	// unusable says why some names of a list are no tasks.
	unusable []string
}

// verdict is what a survey keeps of a manifest.
type verdict struct{ damage, sha256 string }

// OpenSurvey locks an output folder, which it makes if need be.
func OpenSurvey(dir string) (s *Survey, err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	if dir, err = resolve(dir); err != nil {
		return nil, err
	}
	s = &Survey{output: output(dir), done: map[int]*verdict{}}
	if s.lock, err = s.output.lock(); err != nil {
		return nil, err
	}
	err = readJSON(s.output.state(pinName), &s.pin)
	if s.Fresh = errors.Is(err, fs.ErrNotExist); s.Fresh {
		s.pin.Nonce, err = rand.Text(), nil
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// resolve returns the one name that a folder has however it is spelt.
func resolve(dir string) (string, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil || filepath.IsAbs(dir) {
		return dir, err
	}
	here, err := os.Getwd()
	if err == nil {
		here, err = filepath.EvalSymlinks(here)
	}
	return filepath.Join(here, dir), err
}

// Close unlocks the folder.
func (s *Survey) Close() { _ = s.lock.Close() }

// NotAfter returns the time to which the folder's conditions are pinned, or 0.
func (s *Survey) NotAfter() int64 { return s.pin.NotAfter }

// Unpin lets the folder take other options, if it has no results.
func (s *Survey) Unpin() error { return s.output.unpin() }

var notInIDs = regexp.MustCompile(`[^A-Za-z0-9]+`)

// Take finds out what is missing of the job with these inputs, and completes the job from the folder's pin.
// It refuses a job whose results would differ from those that are there. It changes nothing on disk.
func (s *Survey) Take(ctx context.Context, job *Job, inputs []port.InputFile) error {
	if s.Fresh {
		s.pin.Definition, s.pin.Provenance, s.pin.NotAfter = job.Definition, job.Provenance, job.Request.Conditions.NotAfter
	} else if err := job.Definition.Check(s.pin.Definition); err != nil {
		return fmt.Errorf("%s has a job already, and %w\nrepeat its options, or choose another --output", s.output, err)
	}
	job.Output, job.Provenance = string(s.output), s.pin.Provenance
	name := strings.Trim(notInIDs.ReplaceAllString(filepath.Base(job.Output), "-"), "-")
	job.ID = fmt.Sprintf("%.40s-%.4x", cmp.Or(name, "job"), sha256.Sum256([]byte(s.pin.Nonce+job.Output)))

	entries := s.look(inputs)
	present, err := s.output.names()
	if err := cmp.Or(err, checkDistinct(entries)); err != nil {
		return err
	}
	if err := s.readManifests(present); err != nil {
		return err
	}
	known, byFolder := len(s.pin.Entries), map[string]int{}
	for number, old := range s.pin.Entries {
		byFolder[old.Folder] = number
	}
	// The output folder may lie within the input.
	entries = slices.DeleteFunc(entries, func(input entry) bool {
		within, _ := strings.CutPrefix(input.Input, job.Output+"/")
		folder, _, _ := strings.Cut(within, "/")
		_, ours := byFolder[folder]
		return ours
	})
	if len(entries) == 0 {
		return fmt.Errorf("no input can be used: %s", strings.Join(s.unusable[:min(len(s.unusable), 3)], "; "))
	}
	s.pin.Entries, s.named = enter(s.pin.Entries, entries, func(old, input entry) bool {
		if old.Modified == 0 || input.Modified == 0 || old.Bytes != input.Bytes {
			return false
		}
		_, err := os.Stat(old.Input)
		done := s.done[byFolder[old.Folder]]
		return errors.Is(err, fs.ErrNotExist) && (done == nil || done.isOf(ctx, input))
	})
	for i, number := range s.named {
		old, input := &s.pin.Entries[number], entries[i]
		switch done := s.done[number]; {
		case number >= known && present[old.Folder]:
			return fmt.Errorf("%s is in the way of the results of %s: move it, or choose another --output", s.output.folder(old.Folder), input.Input)
		case done != nil && (old.Bytes != input.Bytes || old.Modified != input.Modified) && !done.isOf(ctx, input):
			return fmt.Errorf("%s has changed since its results were made: remove %s to have them made again", input.Input, s.output.folder(old.Folder))
		}
		old.Bytes, old.Modified, old.address = input.Bytes, input.Modified, input.address
	}
	slices.Sort(s.named)
	s.named = slices.Compact(s.named)
	return nil
}

func (v *verdict) isOf(ctx context.Context, input entry) bool {
	file, err := checksumPath(ctx, input.Input)
	return err == nil && file.SHA256 == v.sha256
}

// look gives each usable input its full name, size and time.
func (s *Survey) look(inputs []port.InputFile) (entries []entry) {
	resolved := map[string]string{}
	for _, input := range inputs {
		found, err := entry{}, input.Problem
		if input.Remote {
			found = remoteEntry(input.Name)
		} else if err == nil {
			found, err = lookAt(input.Name, resolved)
		}
		if err == nil && !utf8.ValidString(found.Input+found.address) {
			err = fmt.Errorf("%q: the name is not UTF-8, so a manifest cannot hold it", found.Input)
		}
		if err != nil {
			s.unusable = append(s.unusable, err.Error())
		} else {
			entries = append(entries, found)
		}
	}
	return entries
}

func lookAt(path string, resolved map[string]string) (_ entry, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return entry{}, err
	} else if !info.Mode().IsRegular() {
		return entry{}, fmt.Errorf("%s is no regular file, so it could not be read again after a failure", path)
	}
	dir, name := filepath.Split(path)
	if resolved[dir] == "" {
		if resolved[dir], err = resolve(dir + "."); err != nil {
			return entry{}, err
		}
	}
	return entry{Input: filepath.Join(resolved[dir], name), Bytes: info.Size(), Modified: max(1, info.ModTime().UnixNano())}, nil
}

// parallelReads hides the latency of a cluster file system.
const parallelReads = 16

func (s *Survey) readManifests(present map[string]bool) error {
	var reading errgroup.Group
	reading.SetLimit(parallelReads)
	for number, old := range s.pin.Entries {
		if !present[old.Folder] {
			continue
		}
		found := new(verdict)
		s.done[number] = found
		reading.Go(func() error {
			var manifest struct {
				Causes []string
				Input  File
			}
			if err := readJSON(filepath.Join(s.output.folder(old.Folder), ManifestName), &manifest); err != nil {
				return fmt.Errorf("%w; remove its folder to have that made again", err)
			}
			*found = verdict{firstCause(manifest.Causes), manifest.Input.SHA256}
			return nil
		})
	}
	return reading.Wait()
}

func firstCause(causes []string) string {
	switch len(causes) {
	case 0:
		return ""
	case 1:
		return causes[0]
	}
	return fmt.Sprintf("%s (and %d more)", causes[0], len(causes)-1)
}

func (s *Survey) task(number int) Task {
	found := s.pin.Entries[number]
	return Task{Number: number, Input: found.Input, Folder: found.Folder, Address: found.address}
}

func (s *Survey) savePin() error {
	encoded, err := json.Marshal(&s.pin)
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(s.output.state(pinName), encoded, 0o666, renameio.WithTempDir(s.output.state())); err != nil {
		return err
	}
	return errors.Join(outfile.SyncDir(s.output.state()), outfile.SyncDir(string(s.output)))
}
