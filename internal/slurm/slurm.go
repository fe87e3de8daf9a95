// Package slurm writes batch scripts in which users' text stays text, and hands them to Slurm.
package slurm

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"unicode"
)

// Job is an array of like tasks, each on one node. A task finds its index in SLURM_ARRAY_TASK_ID.
type Job struct {
	Name  string
	Tasks int
	// Dir is the tasks' working folder. LogDir must exist, and gets a file for each task.
	Dir, LogDir string
	// Options are sbatch's long options, as NAME or NAME=VALUE, with or without the dashes. Later ones win.
	Options []string
	// Command takes the shell's place, so it gets Slurm's signals and its exit status is the task's.
	Command []string
}

var optionName = regexp.MustCompile(`^[a-z][a-z-]*$`)

// Script returns the job's batch script.
func (j *Job) Script() (string, error) {
	options := []string{"job-name=" + j.Name, fmt.Sprintf("array=0-%d", j.Tasks-1), "nodes=1", "ntasks=1"}
	if j.Dir != "" {
		options = append(options, "chdir="+j.Dir)
	}
	if j.LogDir != "" {
		if strings.Contains(j.LogDir, `\`) { // Slurm would drop it, and expand no % in the name
			return "", fmt.Errorf("cannot have Slurm write logs to %q, whose name has a backslash", j.LogDir)
		}
		options = append(options, "open-mode=append", "output="+strings.ReplaceAll(j.LogDir, "%", "%%")+"/slurm-%A_%a.log")
	}
	var script strings.Builder
	script.WriteString("#!/bin/sh\n")
	for _, option := range append(options, j.Options...) {
		directive, err := Directive(option)
		if err != nil {
			return "", err
		}
		script.WriteString(directive + "\n")
	}
	script.WriteString("exec " + Quote(j.Command...) + "\n")
	return script.String(), nil
}

// Directive returns the line of a script that sets one option.
func Directive(option string) (string, error) {
	name, value, hasValue := strings.Cut(strings.TrimPrefix(option, "--"), "=")
	switch {
	case !optionName.MatchString(name):
		return "", fmt.Errorf("%.80q is not one of sbatch's long options, such as partition=online", option)
	case strings.ContainsFunc(value, unicode.IsControl):
		return "", fmt.Errorf("the Slurm option %s has a line break or control character in %.80q", name, value)
	case !hasValue:
		return "#SBATCH --" + name, nil
	case !plain.MatchString(value): // sbatch has its own quoting, in which a backslash always escapes
		value = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
	}
	return "#SBATCH --" + name + "=" + value, nil
}

var plain = regexp.MustCompile(`^[\w%+,./:=@-]+$`)

// Quote returns a line that a POSIX shell splits into exactly these words.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plain.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Submit queues the job, and returns its id.
func (j *Job) Submit(ctx context.Context) (id string, err error) {
	script, err := j.Script()
	if err != nil {
		return "", err
	}
	printed, err := call(ctx, script, "sbatch", "--parsable")
	id, _, _ = strings.Cut(printed, ";") // the cluster's name may follow
	return id, err
}

// Cancel ends jobs: tasks that wait never start, and those that run get SIGTERM.
func Cancel(ctx context.Context, ids ...string) error {
	_, err := call(ctx, "", "scancel", append([]string{"--quiet", "--"}, ids...)...)
	return err
}

// CancelPending keeps those tasks of the jobs from starting that still wait for a node.
func CancelPending(ctx context.Context, ids ...string) error {
	_, err := call(ctx, "", "scancel", append([]string{"--quiet", "--state=PENDING", "--"}, ids...)...)
	return err
}

func call(ctx context.Context, input, program string, args ...string) (string, error) {
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Stdin, command.Stderr = strings.NewReader(input), &complaints
	printed, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w %s", program, err, bytes.TrimSpace(complaints.Bytes()))
	}
	return strings.TrimSpace(string(printed)), nil
}

// Nodes returns the names of Slurm's nodes.
func Nodes(ctx context.Context) ([]string, error) {
	printed, err := call(ctx, "", "sinfo", "--noheader", "--Node", "--format=%N")
	return strings.Fields(printed), err
}
