package app

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/driftline-dpl/driftline/internal/cli"
)

type inspectCommand struct {
	inspectors []Inspector

	Files []string `arg:"" name:"file" help:"The files to show."`
}

const headBytes = 256

func (c *inspectCommand) Run(p *cli.Program) error {
	worst := 0
	for _, path := range c.Files {
		inspector, err := c.inspectorFor(path)
		if err = WithStatus(StatusUsage, err); err == nil {
			err = WithStatus(StatusDamaged, inspector.Inspect(os.Stdout, path))
		}
		worst = max(worst, p.StatusOf(err))
	}
	return cli.Exit(worst)
}

func (c *inspectCommand) inspectorFor(path string) (*Inspector, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	head, err := io.ReadAll(io.LimitReader(file, headBytes))
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	if len(head) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	var kinds []string
	for i, inspector := range c.inspectors {
		if inspector.Recognises(head) {
			return &c.inspectors[i], nil
		}
		kinds = append(kinds, inspector.Kind)
	}
	return nil, fmt.Errorf("%s is of no kind that this program knows: %s", path, strings.Join(kinds, ", "))
}
