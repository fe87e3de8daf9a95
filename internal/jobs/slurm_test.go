package jobs_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/slurm/slurmtest"
)

func TestRealSlurm(t *testing.T) {
	slurmtest.Start(t, 2)
	s := newFarm(t)
	s.dir = s.path(`it's "a" $(touch hacked) 100% папка`)
	for _, name := range oddNames {
		s.write("in/"+name+".words", "wait")
	}
	s.write("in/damage.words", "damage")
	slurm := func(program string, args ...string) string {
		printed, err := exec.Command(program, args...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", program, err, printed)
		}
		return string(printed)
	}
	submit := s.submit("--slurm", "--workers=2", "--lease=1h", "--slurm-option=time=10", "--wait")
	s.awaitBegun(2)
	array := regexp.MustCompile(`Slurm array (\d+) of 2`).FindStringSubmatch(submit.output())[1]

	// This is what pre-emption does. With that lease, the task gets done only if it is handed back.
	slurm("scontrol", "requeue", array+"_0")
	clitest.Until(t, "the worker's leaving", func() bool { return s.status().Living == 1 })
	s.write("open", "")
	submit.wait(3, "8 of 9 files completed, 1 damaged", "stopped: interrupted by SIGTERM")
	clitest.Until(t, "the array's end", func() bool { return strings.TrimSpace(slurm("squeue", "--noheader")) == "" })
	clitest.Contains(t, slurm("scontrol", "show", "job", array+"_1"), "ExitCode=3:0")
	expect(t, "results", len(s.results("out")), 3*9)
	s.submit("--output=failed", "--set=obeyer.refuse=true", "--slurm", "--wait").wait(1, "told to refuse", "all of Slurm's workers have ended")
	expect(t, "hacked", exists(s.path("hacked")), false)
}
