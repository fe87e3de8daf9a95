package refdata

import (
	"cmp"
	"os"
	"os/exec"
	"testing"
)

// Python returns a Python that has pyarrow: the one that DRIFTLINE_PYTHON names, or else python3.
func Python(tb testing.TB) string {
	tb.Helper()
	named := os.Getenv("DRIFTLINE_PYTHON")
	python := cmp.Or(named, "python3")
	if output, err := exec.Command(python, "-c", "import pyarrow").CombinedOutput(); err != nil {
		if named != "" {
			tb.Fatalf("DRIFTLINE_PYTHON cannot import pyarrow: %v\n%s", err, output)
		}
		Missing(tb, "python3 with pyarrow, or DRIFTLINE_PYTHON set to such a Python")
	}
	return python
}
