package fst

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/outfile"
)

// awaitGone returns once the processes have ended. One that only waits to be reaped has.
func awaitGone(ctx context.Context, processes []proc.Info) error {
	ctx, cancel := withPatience(ctx)
	defer cancel()
	for {
		processes = slices.DeleteFunc(processes, func(was proc.Info) bool {
			now, exists := proc.Look(was.PID)
			return !exists || now.State == "Z" || now.Name != was.Name
		})
		if len(processes) == 0 {
			return nil
		} else if ctx.Err() != nil {
			return fmt.Errorf("processes are left over: %v", processes)
		}
		time.Sleep(pollPeriod)
	}
}

// tidy requires that a run has left no process, unfinished file or spooled object, and then deletes its files.
func (t *test) tidy(ctx context.Context, r *run) error {
	err := awaitGone(ctx, r.doomed)
	refuse := func(dir string, isLeftover func(name string) bool) {
		err = errors.Join(err, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && path != dir && isLeftover(entry.Name()) {
				return fmt.Errorf("%s is left over", path)
			}
			return err
		}))
	}
	refuse(t.folder.path(scratchDir), func(string) bool { return true })
	refuse(t.folder.path(ccdbDir, spoolDir), func(name string) bool { return filepath.Ext(name) == ".root" })
	for _, output := range t.site.outputs() {
		refuse(t.folder.ofRun(output, r.number), func(name string) bool {
			excused, _ := filepath.Match(r.unfinished(), name)
			return strings.HasSuffix(name, outfile.PartSuffix) && !excused
		})
	}
	if err != nil || r.number == keptRun {
		return err
	}
	for _, output := range t.site.outputs() {
		err = errors.Join(err, os.RemoveAll(t.folder.ofRun(output, r.number)))
	}
	return err
}
