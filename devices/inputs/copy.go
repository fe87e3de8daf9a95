package inputs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/mattn/go-shellwords"

	"github.com/driftline-dpl/driftline/internal/port"
)

// The placeholders of a copy command are those of O2's --copy-cmd.
const (
	sourceMark      = "?src"
	destinationMark = "?dst"
)

var assignment = regexp.MustCompile(`^\w+=`)

// copier runs the user's copy command. The command is split into words before names are put in,
// so a name is only ever part of one argument.
type copier struct {
	environment, words []string
	options            *Options
}

func newCopier(options *Options) (*copier, error) {
	var parser shellwords.Parser
	words, err := parser.Parse(options.CopyCommand)
	c := &copier{words: words, options: options}
	for len(c.words) > 0 && assignment.MatchString(c.words[0]) {
		c.environment, c.words = append(c.environment, c.words[0]), c.words[1:]
	}
	arguments := strings.Join(c.words[min(1, len(c.words)):], " ")
	switch {
	case err != nil:
	case parser.Position >= 0:
		err = errors.New("it is run without a shell, so put pipes, redirections and further commands in a script")
	case !strings.Contains(arguments, sourceMark) || !strings.Contains(arguments, destinationMark):
		err = errors.New("it needs ?src for the remote name and ?dst for the local file, as in 'xrdcp ?src ?dst'")
	case slices.ContainsFunc(c.words, looksLikeScript):
		err = errors.New(`a name inside a script could run as code; pass it as an argument, as in sh -c 'cp "$1" "$2"' sh ?src ?dst`)
	default:
		_, err = exec.LookPath(c.words[0])
	}
	if err != nil {
		return nil, fmt.Errorf("option copy-command: %w", err)
	}
	if options.CopyDir != "" {
		if _, err := os.Stat(options.CopyDir + "/"); err != nil {
			return nil, fmt.Errorf("option copy-dir: %w", err)
		}
	}
	return c, nil
}

func looksLikeScript(word string) bool {
	return strings.Contains(word, sourceMark) && strings.ContainsAny(word, " \t\n;|<>")
}

// fetch returns a copy of a remote file. The copy has no name, so it vanishes with this process.
func (c *copier) fetch(ctx context.Context, name string) (*os.File, error) {
	tries := c.options.CopyRetries + 1
	file, err := backoff.Retry(ctx, func() (*os.File, error) { return c.try(ctx, name) },
		backoff.WithMaxTries(tries), backoff.WithMaxElapsedTime(0))
	if err != nil {
		return nil, fmt.Errorf("%s: the copy failed (try %d of %d): %w", port.HideSecrets(name), tries, tries, err)
	}
	return file, nil
}

func (c *copier) try(ctx context.Context, name string) (*os.File, error) {
	dir, err := os.MkdirTemp(c.options.CopyDir, "driftline-copy-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // the copy is good even if its folder stays
	destination, err := filepath.Abs(filepath.Join(dir, "copy"))
	if err != nil {
		return nil, err
	}
	if err := c.run(ctx, name, destination); err != nil {
		return nil, err
	}
	file, err := os.Open(destination)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s succeeded, but wrote no file", c.words[0])
	}
	return file, err
}

func (c *copier) run(ctx context.Context, source, destination string) error {
	if limit := c.options.CopyTimeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("not done after %v (option copy-timeout)", limit))
		defer cancel()
	}
	names := strings.NewReplacer(sourceMark, source, destinationMark, destination)
	command := exec.CommandContext(ctx, c.words[0])
	for _, word := range c.words[1:] {
		command.Args = append(command.Args, names.Replace(word))
	}
	command.Env = append(os.Environ(), c.environment...)
	var output tail
	command.Stdout, command.Stderr, command.WaitDelay = &output, &output, time.Second
	// The command leads a process group, so that a script's children end with it.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	err := command.Run()
	switch said := bytes.TrimSpace(output); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s: %w", c.words[0], context.Cause(ctx))
	case len(said) > 0:
		return fmt.Errorf("%s: %w: %q", c.words[0], err, port.HideSecrets(string(said)))
	}
	return fmt.Errorf("%s: %w", c.words[0], err)
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(text []byte) (int, error) {
	const kept = 400
	*t = append(*t, text...)
	*t = slices.Delete(*t, 0, max(0, len(*t)-kept))
	return len(text), nil
}
