// Package refdata gives tests the reference data that lies beside the checkout.
package refdata

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// Missing skips the test for want of something outside the checkout, or fails it under CI=true.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf("CI needs %s", what)
	}
	tb.Skipf("needs %s", what)
}

// Program returns the path of an installed program.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, "the program "+name)
	}
	return path
}

// Checkout returns the root folder of this module's source.
func Checkout() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Path returns the location of a reference file or folder, such as "tpc/pp/zs4.tf.zst".
func Path(tb testing.TB, name string) string {
	tb.Helper()
	root := filepath.Join(Checkout(), "..", "shared", "data")
	if _, err := os.Stat(root); err != nil {
		Missing(tb, "the reference data in "+root)
	}
	return filepath.Join(root, name)
}

// Read returns the content of a reference file, decompressed if its name ends in .zst.
func Read(tb testing.TB, name string) []byte {
	tb.Helper()
	return ReadFile(tb, Path(tb, name))
}

// ReadFile is [Read] for a file anywhere, such as in testdata.
func ReadFile(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err == nil && strings.HasSuffix(path, ".zst") {
		data, err = zstd.DecodeTo(nil, data)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return data
}
