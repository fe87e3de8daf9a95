package port

import (
	"context"
	"os"
)

// Task is the one file that a run of a job reads, in place of the source's own input.
type Task struct {
	// Name is what the user calls the file, and Path is where to open it.
	Name string `json:"name"`
	Path string `json:"path"`
}

// InputFile is a file that a source would read, or else the Problem with a name in a list.
type InputFile struct {
	Name    string
	Remote  bool
	Problem error
}

// FileReader is a source whose input can be split into the tasks of a job. It obeys [Run.Task].
// Its methods are called on a value that has only its options set.
type FileReader interface {
	// InputFiles returns the files that its option for --input names.
	InputFiles() ([]InputFile, error)
	// Fetch returns a copy of a remote one. It may be called concurrently.
	Fetch(ctx context.Context, name string) (*os.File, error)
}

// Effect says how an option bears on results.
type Effect string

// The effects of options.
const (
	// ByValue options may give other results with any other value.
	ByValue Effect = ""
	// ByContent options name files or folders, whose content counts.
	ByContent Effect = "content"
	// NoEffect options never change a result.
	NoEffect Effect = "none"
)
