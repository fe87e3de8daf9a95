// Package cli has the commands for one node's workflow, and what all commands share.
package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/driftline-dpl/driftline/internal/console"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// Program is this process, with what all its modules have given it.
type Program struct {
	Name string
	Args []string
	// Supervises says that this process is the supervisor of the run that Args ask for.
	Supervises bool

	Devices   []port.Definition
	Workflows map[string]string
	Views     []console.View
	Totals    []string
}

// The exit statuses of all commands.
const (
	StatusFailed  = supervisor.ExitFailed
	StatusUsage   = supervisor.ExitRefused
	StatusDamaged = supervisor.ExitDamaged
)

type statusError struct {
	status int
	// cause is nil if all has been said.
	cause error
}

func (e statusError) Error() string { return fmt.Sprint(e.cause) }
func (e statusError) Unwrap() error { return e.cause }

// WithStatus makes a command's error end the program with that exit status. It keeps nil as it is.
func WithStatus(status int, err error) error {
	if err == nil {
		return nil
	}
	return statusError{status, err}
}

// Exit is the error of a command that has said all, and ends with that status.
func Exit(status int) error { return statusError{status: status} }

// StatusOf prints a command's error, and returns its exit status.
func (p *Program) StatusOf(err error) int {
	if err == nil {
		return 0
	}
	exit := statusError{StatusFailed, err}
	if errors.As(err, &exit); exit.cause != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", p.Name, err)
	}
	return exit.status
}
