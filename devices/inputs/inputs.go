// Package inputs turns what a user names with --input into a stream of local files: it expands
// folders and list files, fetches remote names, and repeats the whole for --loop.
//
// A reader device embeds [Options], calls [Options.Check] in Declare and [Options.OpenRun] in Start,
// and takes its files from [Queue.Next].
package inputs

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
)

// Options are the options that all readers of files share.
type Options struct {
	Inputs []string `option:"input" effect:"none" flag:"input" required:"true" help:"A file, a folder, a remote name, or a text file that lists them."`
	Loop   int      `option:"loop" flag:"loop" default:"1" help:"Read the input this many times in all; -1 reads it until the run is stopped."`

	CopyCommand   string        `option:"copy-command" effect:"none" secret:"true" help:"The command that fetches a remote name, such as 'xrdcp ?src ?dst'. No shell is involved."`
	RemotePattern string        `option:"remote-pattern" effect:"none" default:"^/(eos|alice)/" help:"With a copy command, names that match this regular expression are remote, as URLs are."`
	CopyRetries   uint          `option:"copy-retries" effect:"none" default:"2" help:"How often a failed copy is tried again."`
	CopyTimeout   time.Duration `option:"copy-timeout" effect:"none" default:"1h" help:"The time after which a copy has failed; 0 is no limit."`
	ReadAhead     uint8         `option:"read-ahead" effect:"none" default:"2" help:"How many files are fetched beyond the one being read."`
	CopyDir       string        `option:"copy-dir" effect:"none" help:"The folder for fetched files, if not the system's temporary folder."`
}

// Endless is the value of [Options.Loop] that never ends.
const Endless = -1

// Kind says which files a reader reads.
type Kind struct {
	// Patterns match the names of such files, such as "*.tf". They are in lower case, and the
	// case of names is ignored. They select files in a folder; a file that is named may have any name.
	Patterns []string
}

func (k Kind) matches(path string) bool {
	return slices.ContainsFunc(k.Patterns, func(pattern string) bool {
		matched, _ := filepath.Match(pattern, strings.ToLower(filepath.Base(path)))
		return matched
	})
}

// Check returns an error if the options are wrong, or if an input is missing or yields no file.
// It only reads.
func (o *Options) Check(kind Kind) error {
	_, _, err := o.plan(kind)
	return err
}

func (o *Options) plan(kind Kind) ([]entry, *copier, error) {
	if o.Loop < 1 && o.Loop != Endless {
		return nil, nil, fmt.Errorf("--loop is %d; it counts all readings of the input, so give 1 or more, or -1 for no end", o.Loop)
	}
	if len(o.Inputs) == 0 {
		return nil, nil, errors.New("no input: give --input")
	}
	e := expander{kind: kind, looping: o.Loop != 1}
	var copier *copier
	if o.CopyCommand != "" {
		var err error
		if copier, err = newCopier(o); err != nil {
			return nil, nil, err
		}
		if o.RemotePattern != "" {
			if e.remote, err = regexp.Compile(o.RemotePattern); err != nil {
				return nil, nil, fmt.Errorf("option remote-pattern: %w", err)
			}
		}
	}
	for _, name := range o.Inputs {
		if err := e.add(name, nil); err != nil {
			return nil, nil, err
		}
	}
	if i := slices.IndexFunc(e.entries, func(e entry) bool { return e.remote }); i >= 0 && copier == nil {
		return nil, nil, fmt.Errorf("%s is remote: set the reader's option copy-command to a command that fetches it, such as 'xrdcp ?src ?dst'",
			port.HideSecrets(e.entries[i].name))
	}
	return e.entries, copier, nil
}
