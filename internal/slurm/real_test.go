package slurm_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/slurm"
	"github.com/driftline-dpl/driftline/internal/slurm/slurmtest"
)

func TestRealSlurmKeepsTextAsItIs(t *testing.T) {
	slurmtest.Start(t, 1)
	const odd = `it's "衝突" #1 $(false) 100%j`
	dir := filepath.Join(t.TempDir(), odd)
	if err := os.Mkdir(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	job := slurm.Job{Name: odd + `\`, Tasks: 1, Dir: dir, LogDir: dir, Command: []string{"sh", "-c", `printf '%s|' "$SLURM_JOB_NAME" "$PWD" "$0" end`, odd}}
	id, err := job.Submit(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var log []byte
	clitest.Until(t, "the task's log", func() bool {
		log, _ = os.ReadFile(filepath.Join(dir, "slurm-"+id+"_0.log"))
		return strings.HasSuffix(string(log), "end|")
	})
	if want := odd + `\|` + dir + "|" + odd + "|end|"; string(log) != want {
		t.Errorf("the task printed %s, not %s", log, want)
	}
}
