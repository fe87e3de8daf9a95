// Package slurmtest starts a real Slurm cluster on the loopback interface, for tests that are given -slurm.
package slurmtest

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

var wanted = flag.Bool("slurm", false, "run the tests that need root and Debian's slurmctld, slurmd, slurm-client and munge")

// Start runs a cluster of node1 to nodeN until the test ends, and points Slurm's commands at it.
func Start(tb testing.TB, nodes int) {
	tb.Helper()
	if !*wanted {
		tb.Skip("this test starts a Slurm cluster, and runs only with -slurm")
	}
	dir, err := os.MkdirTemp("", "slurm") //nolint:usetesting // the paths of sockets must be short
	if err != nil {
		tb.Fatal(err)
	}
	script := func(args ...string) {
		if printed, err := exec.Command(filepath.Join(refdata.Checkout(), "scripts", "slurm-loopback"), args...).CombinedOutput(); err != nil {
			tb.Fatalf("slurm-loopback %s: %v\n%s", args[0], err, printed)
		}
	}
	script("start", dir, strconv.Itoa(nodes))
	tb.Setenv("SLURM_CONF", filepath.Join(dir, "slurm.conf"))
	tb.Cleanup(func() {
		script("stop", dir)
		_ = os.RemoveAll(dir) // it is temporary anyway
	})
}
