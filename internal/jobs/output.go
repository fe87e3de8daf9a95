package jobs

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/outfile"
)

// output is the absolute path of a job's output folder, which is the truth about what is done:
//
//	FOLDER/                     an input's results, with their manifest
//	.jobs/pin.json              the definition, and which input has which folder
//	.jobs/work/NUMBER.WORKER/   an attempt at the input of that number
//
// An attempt becomes FOLDER by one rename, which fails if FOLDER has files. So the first to finish
// wins, and nobody overwrites. Whoever takes over a task first renames earlier attempts away, so that
// their workers, should they still live, can commit nothing of what is being deleted.
type output string

func (o output) state(names ...string) string {
	return filepath.Join(string(o), ".jobs", filepath.Join(names...))
}

func (o output) folder(name string) string { return filepath.Join(string(o), name) }

func (o output) attempt(task Task, worker string) string {
	return o.state("work", fmt.Sprint(task.Number, ".", worker))
}

// begin makes an attempt's folder, with an empty manifest. A workflow that lives on after a takeover
// may make the folder again for its further files. That one lacks the manifest, and cannot be sealed.
func begin(attempt string) error {
	if err := os.Mkdir(attempt, 0o777); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(attempt, ManifestName), nil, 0o666)
}

// errTakenOver says that the folder of an attempt is not the one with which it began.
var errTakenOver = errors.New("another worker has taken over")

// errTended says that an attempt has a living worker.
var errTended = errors.New("another worker is still at it")

// takeOver removes the attempts at a task, and returns the workers that made them.
// It leaves one that has been touched within the given time.
func (o output) takeOver(task Task, silence time.Duration) (workers []string, err error) {
	entries, err := os.ReadDir(o.state("work"))
	for _, entry := range entries {
		if worker, found := strings.CutPrefix(entry.Name(), strconv.Itoa(task.Number)+"."); found {
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()).Abs() < silence {
				return workers, errTended
			}
			existed, removeErr := discard(o.state("work", entry.Name()))
			if err = cmp.Or(err, removeErr); existed {
				workers = append(workers, worker)
			}
		}
	}
	return workers, err
}

// discard removes a folder, of which another process sees all or nothing.
func discard(dir string) (existed bool, err error) {
	away := filepath.Join(filepath.Dir(dir), "gone-"+rand.Text())
	if err := os.Rename(dir, away); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return true, err
	}
	_ = os.RemoveAll(away) // NFS keeps files that are still open; sweep gets them later
	return true, nil
}

// sweep removes the attempts that are not wanted, and what discard has left.
func (o output) sweep(wanted func(number int) bool) error {
	entries, err := os.ReadDir(o.state("work"))
	for _, entry := range entries {
		prefix, _, _ := strings.Cut(entry.Name(), ".")
		if number, notNumber := strconv.Atoi(prefix); notNumber != nil || !wanted(number) {
			_, removeErr := discard(o.state("work", entry.Name()))
			err = cmp.Or(err, removeErr)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// commit gives a sealed attempt its final name. If that is taken, the error is fs.ErrExist.
func (o output) commit(attempt string, task Task) error {
	if err := outfile.SyncDir(attempt); err != nil {
		return err
	}
	if err := os.Rename(attempt, o.folder(task.Folder)); err != nil {
		return err
	}
	return outfile.SyncDir(string(o))
}

// anyCommitted returns the smallest of a few inputs that have been completed, or no task.
// It passes over those that cannot be fetched without a secret.
func (o output) anyCommitted() Task {
	const enough = 20
	names, _ := o.names() // without them there is none
	var inputs []File
	for name := range names {
		manifest, err := ReadManifest(o.folder(name))
		if err == nil && len(manifest.Causes) == 0 && manifest.Timeframes.Completed > 0 && !strings.Contains(manifest.Input.Name, port.Hidden) {
			if inputs = append(inputs, manifest.Input); len(inputs) == enough {
				break
			}
		}
	}
	if inputs == nil {
		return Task{}
	}
	task := Task{Input: slices.MinFunc(inputs, func(a, b File) int { return cmp.Compare(a.Bytes, b.Bytes) }).Name}
	if _, err := os.Stat(task.Input); err != nil {
		task.Address = task.Input
	}
	return task
}

// names returns what is in the folder, but for what is hidden.
func (o output) names() (map[string]bool, error) {
	dir, err := os.Open(string(o))
	if err != nil {
		return nil, err
	}
	all, err := dir.Readdirnames(0)
	names := make(map[string]bool, len(all))
	for _, name := range all {
		if name[0] != '.' {
			names[name] = true
		}
	}
	return names, errors.Join(err, dir.Close())
}

// committed counts the inputs that have their folder.
func (o output) committed() (count int, err error) {
	var p struct{ Entries []struct{ Folder string } }
	if err := readJSON(o.state(pinName), &p); err != nil {
		return 0, err
	}
	names, err := o.names()
	for _, entry := range p.Entries {
		if names[entry.Folder] {
			count++
		}
	}
	return count, err
}

// lock keeps other submissions out until the file is closed.
func (o output) lock() (*os.File, error) {
	if err := os.MkdirAll(o.state("work"), 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(o.state("lock"), os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	if outfile.Lock(file) != nil {
		return nil, errors.Join(fmt.Errorf("another command is running a job into %s", o), file.Close())
	}
	return file, nil
}

// unpin lets a folder without results take a job with other options. It ends all attempts.
func (o output) unpin() error {
	if _, err := os.Stat(o.state(pinName)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := discard(o.state("work")); err != nil {
		return err
	}
	if count, err := o.committed(); count > 0 || err != nil {
		return err
	}
	return os.Remove(o.state(pinName))
}
