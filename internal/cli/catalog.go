package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// CatalogCommand is the first argument of a process that answers one question about its devices.
// The question is on standard input, and the answer follows answerMark on standard output.
const (
	CatalogCommand = "__catalog"
	answerMark     = "\ndriftline catalog: "
	catalogTimeout = time.Minute
)

// question asks for the types if it names none, and otherwise for a description or a recovery.
type question struct {
	Type    string
	Options port.Values
	Recover *port.Run
}

type answer struct {
	Types       []port.Type
	Description port.Description
	Error       string
	OptionError *port.OptionError
}

func (p *Program) answer(q question) (a answer) {
	if q.Type == "" {
		for _, definition := range p.Devices {
			a.Types = append(a.Types, definition.Type)
		}
		return a
	}
	defer func() {
		if fault := recover(); fault != nil { // in the supervisor, it would take the first cause and the table of timeframes with it
			a.Error = fmt.Sprintf("panic: %v\n%.3000s", fault, debug.Stack())
		}
	}()
	device, err := port.New(p.Devices, q.Type, q.Options)
	if err == nil {
		if a.Description = device.Description(); q.Recover != nil {
			err = device.Recover(q.Recover)
		}
	}
	if err != nil && !errors.As(err, &a.OptionError) {
		a.Error = err.Error()
	}
	return a
}

// ServeCatalog is the whole work of a process that was started with [CatalogCommand].
func (p *Program) ServeCatalog() error {
	var q question
	if err := json.NewDecoder(os.Stdin).Decode(&q); err != nil {
		return fmt.Errorf("%s is for the supervisor to use: %w", CatalogCommand, err)
	}
	fmt.Printf("%s%d\n", answerMark, wire.Version)
	return json.NewEncoder(os.Stdout).Encode(p.answer(q))
}

func askExecutable(executable string, q []byte) (a answer, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), catalogTimeout)
	defer cancel()
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, executable, CatalogCommand)
	command.Stdin, command.Stderr, command.WaitDelay = bytes.NewReader(q), &complaints, time.Second
	printed, err := command.Output()
	if err != nil {
		return a, fmt.Errorf("asking %s for its devices: %w %.300s", executable, err, bytes.TrimSpace(complaints.Bytes()))
	}
	_, printed, _ = bytes.Cut(printed, []byte(answerMark))
	decoder := json.NewDecoder(bytes.NewReader(printed))
	var version int
	if err := decoder.Decode(&version); errors.Is(err, io.EOF) {
		return a, fmt.Errorf("%s is not a program built with dpl/app", executable)
	}
	if version != wire.Version {
		return a, fmt.Errorf("%s speaks version %d of the protocol, and this program version %d: build both with one release of Driftline",
			executable, version, wire.Version)
	}
	return a, decoder.Decode(&a)
}

// Catalog knows the devices of this program, and asks other executables for theirs.
type Catalog struct {
	program *Program
	answers map[string]answer
}

// Catalog returns one that has asked nothing yet.
func (p *Program) Catalog() *Catalog { return &Catalog{p, map[string]answer{}} }

func (c *Catalog) ask(executable string, q question) (a answer, err error) {
	if executable == "" {
		a = c.program.answer(q)
	} else {
		encoded, err := json.Marshal(q)
		if err != nil {
			return a, err
		}
		key, known := executable+string(encoded), false
		if a, known = c.answers[key]; !known || q.Recover != nil {
			if a, err = askExecutable(executable, encoded); err != nil {
				return a, err
			}
			c.answers[key] = a
		}
	}
	switch {
	case a.OptionError != nil:
		return a, a.OptionError
	case a.Error != "":
		return a, errors.New(a.Error)
	}
	return a, nil
}

// Types implements [topology.Catalog].
func (c *Catalog) Types(executable string) ([]port.Type, error) {
	a, err := c.ask(executable, question{})
	return a.Types, err
}

// Describe implements [topology.Catalog].
func (c *Catalog) Describe(executable, deviceType string, options port.Values) (port.Description, error) {
	a, err := c.ask(executable, question{Type: deviceType, Options: options})
	a.Description.Inputs, a.Description.Outputs = slices.Clone(a.Description.Inputs), slices.Clone(a.Description.Outputs)
	return a.Description, err
}

// BuiltIn implements [topology.Catalog].
func (c *Catalog) BuiltIn() map[string]string { return c.program.Workflows }

func (c *Catalog) recover(device *topology.Device, run *port.Run) error {
	if !device.Type.Recovers {
		return nil
	}
	_, err := c.ask(device.Executable, question{Type: device.Type.Name, Options: device.Options, Recover: run})
	return err
}
