package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// completions has lines as they are typed, and what Tab makes of their last word.
var completions = [][2]string{
	{"topo", "topology"},
	{"farm node mark-b", "mark-bad"},
	{"farm node move epn1 as", "async"},
	{"farm status --nats-cre", "--nats-creds"},
	{"devices tpc-clustere", "tpc-clusterer"},
	{"run tpc-sy", "tpc-sync"},
	{"run tpc-sync mi", "mine.yaml"},
	{"run tpc-sync --pad-m", "--pad-map"},
	{"run tpc-sync --gpu cu", "cuda"},
	{"run tpc-sync --log-format=js", "--log-format=json"},
	{"run tpc-sync --bz -5 --input mine.yaml --input ra", "raw data.tf"},
	{"run tpc-sync --input=ra", "--input=raw data.tf"},
}

// inShell runs a shell in a folder with two files, and returns what it has printed.
func inShell(t *testing.T, typed, shell string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), clitest.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, refdata.Program(t, shell), args...)
	command.Dir, command.Stdin = t.TempDir(), strings.NewReader(typed)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TERM=dumb"}
	for _, name := range []string{"mine.yaml", "raw data.tf"} {
		if err := os.WriteFile(filepath.Join(command.Dir, name), nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	printed, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}
	return string(printed)
}

// typeAll returns the keys that complete each line and then print its words, and the ends of what they should print.
func typeAll() (keys string, want []string) {
	const toLineStart = "\x01"
	for _, completion := range completions {
		keys += "driftline " + completion[0] + "\t" + toLineStart + "words \n"
		want = append(want, "<"+completion[1]+">.")
	}
	return "words() { printf '<%s>' \"$@\"; echo .; }\n" + keys + "exit\n", want
}

func TestBashCompletes(t *testing.T) {
	t.Parallel()
	const library = "/usr/share/bash-completion/bash_completion"
	if _, err := os.Stat(library); err != nil {
		refdata.Missing(t, "the package bash-completion")
	}
	keys, want := typeAll()
	clitest.Contains(t, inShell(t, "source "+library+"; source <(driftline completion bash)\n"+keys, "bash", "--norc", "-i"), want...)
}

func TestZshCompletes(t *testing.T) {
	t.Parallel()
	keys, want := typeAll()
	keys = "bindkey -e; autoload compinit; compinit -u; source <(driftline completion zsh)\n" + keys
	// Zsh edits lines only on a terminal. That must not interpret the keys that wait for their turn.
	const onTerminal = `zmodload zsh/zpty; zpty shell 'stty raw; zsh -f'; zpty -r shell prompt '*[#%] *'; zpty -w -n shell "$1"; zpty -r shell; true`
	clitest.Contains(t, inShell(t, "", "zsh", "-fc", onTerminal, "zsh", keys), want...)
}

func TestFishCompletes(t *testing.T) {
	t.Parallel()
	script := "driftline completion fish | source\n"
	var want []string
	for _, completion := range completions {
		script += "printf '<%s>' (complete -C 'driftline " + completion[0] + "' | cut -f1); echo .\n"
		want = append(want, "<"+completion[1]+">.")
	}
	clitest.Contains(t, inShell(t, script, "fish", "--no-config"), want...)
}
