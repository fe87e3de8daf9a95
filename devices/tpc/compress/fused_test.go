package compress

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

// The arm64 compiler fuses sums and differences of products; the amd64 one fuses fewer of them, or none.
func TestArm64BuildHasNoFusedMultiplyAdd(t *testing.T) {
	build := exec.CommandContext(t.Context(), refdata.Program(t, "go"), "build", "-gcflags=-S", ".")
	build.Env = append(os.Environ(), "GOOS=linux", "GOARCH=arm64", "CGO_ENABLED=0")
	listing, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, listing)
	}
	if !regexp.MustCompile(`filter\.go:\d+\)\s+FMULS`).Match(listing) {
		t.Fatal("the listing lacks the filter's products")
	}
	for _, line := range regexp.MustCompile(`.*\sFN?M(ADD|SUB)[SD]\s.*`).FindAll(listing, -1) {
		t.Errorf("fused: %s", line)
	}
}
