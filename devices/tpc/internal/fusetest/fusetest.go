// Package fusetest guards arithmetic that must give the same bits on every processor.
package fusetest

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

// RequireNone fails the test for each fused multiply-add in the arm64 build of the package under
// test. That compiler fuses sums and differences of products; the amd64 one fuses fewer, or none.
// The named file must have a product, which shows that the listing is the right one.
func RequireNone(t *testing.T, file string) {
	t.Helper()
	build := exec.CommandContext(t.Context(), refdata.Program(t, "go"), "build", "-gcflags=-S", ".")
	build.Env = append(os.Environ(), "GOOS=linux", "GOARCH=arm64", "CGO_ENABLED=0")
	listing, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, listing)
	}
	if !regexp.MustCompile(regexp.QuoteMeta(file) + `:\d+\)\s+FMULS`).Match(listing) {
		t.Fatalf("the listing lacks the products of %s", file)
	}
	for _, line := range regexp.MustCompile(`.*\sFN?M(ADD|SUB)[SD]\s.*`).FindAll(listing, -1) {
		t.Errorf("fused: %s", line)
	}
}
