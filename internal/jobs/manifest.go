package jobs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// ManifestName is the file that each committed folder has.
const ManifestName = "manifest.json"

// Manifest says what a committed folder holds. Nothing in it depends on who made it, or when.
type Manifest struct {
	// Status is "completed", or "damaged" for the Causes.
	Status     string                `json:"status"`
	Causes     []string              `json:"causes,omitempty"`
	Input      File                  `json:"input"`
	Files      []File                `json:"files"`
	Version    string                `json:"version"`
	Workflow   string                `json:"workflow"`
	Options    Definition            `json:"options"`
	Conditions []port.Object         `json:"conditions"`
	Timeframes supervisor.Timeframes `json:"timeframes"`
	Totals     map[string]int64      `json:"totals"`
}

// File is an input by its full name, or an output by its path within the folder.
type File struct {
	Name   string `json:"name"`
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
}

func newManifest(job *Job, input File, report *supervisor.Report) *Manifest {
	m := &Manifest{
		Status: "completed", Causes: causesOf(report), Input: input, Version: job.Definition["version"], Workflow: job.Workflow,
		Options: job.Definition, Conditions: append([]port.Object{}, report.Conditions...), Timeframes: report.Timeframes, Totals: maps.Clone(report.Totals),
	}
	if len(m.Causes) > 0 {
		m.Status = "damaged"
	}
	maps.DeleteFunc(m.Totals, func(name string, _ int64) bool { return strings.HasSuffix(name, "seconds") }) // measured times
	slices.SortFunc(m.Conditions, func(a, b port.Object) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(a.ValidFrom, b.ValidFrom), strings.Compare(a.ID, b.ID))
	})
	return m
}

// causesOf returns what a task's workflow found wrong with its input.
func causesOf(report *supervisor.Report) []string {
	causes := slices.Clone(report.BadInputs)
	for _, problem := range report.Problems {
		causes = append(causes, fmt.Sprintf("timeframe %d (%s): %s", problem.Timeframe, problem.Status, strings.Join(problem.Causes, "; ")))
	}
	return causes
}

// ReadManifest reads that of a committed folder.
func ReadManifest(dir string) (*Manifest, error) {
	m := new(Manifest)
	return m, readJSON(filepath.Join(dir, ManifestName), m)
}

func readJSON(path string, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}

// seal enters an attempt's files in the manifest, and writes it over the empty one.
func (m *Manifest) seal(ctx context.Context, dir string) error {
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name != ManifestName {
			m.Files = append(m.Files, File{Name: name})
		}
		return err
	})
	var reading errgroup.Group
	reading.SetLimit(runtime.GOMAXPROCS(0))
	for i, file := range m.Files {
		reading.Go(func() (err error) {
			m.Files[i], err = checksumPath(ctx, filepath.Join(dir, file.Name))
			m.Files[i].Name = file.Name
			return err
		})
	}
	if err := cmp.Or(reading.Wait(), err); err != nil {
		return err
	}
	path := filepath.Join(dir, ManifestName)
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		return errors.New("a device has written " + ManifestName + ", which is the name of a job's own file")
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return errTakenOver
	} else if err != nil {
		return err
	}
	encoder := json.NewEncoder(file)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return errors.Join(encoder.Encode(m), file.Sync(), file.Close())
}

func checksumPath(ctx context.Context, path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close() //nolint:errcheck // only read
	return checksum(ctx, file)
}

func checksum(ctx context.Context, file *os.File) (File, error) {
	const stride = 64 << 20 // between looks at the context
	hash, sum := sha256.New(), File{Name: file.Name()}
	for ctx.Err() == nil {
		n, err := io.CopyN(hash, file, stride)
		if sum.Bytes += n; errors.Is(err, io.EOF) {
			sum.SHA256 = hex.EncodeToString(hash.Sum(nil))
			return sum, nil
		} else if err != nil {
			return sum, err
		}
	}
	return sum, context.Cause(ctx)
}
