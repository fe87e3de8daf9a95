package gputest

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

// inexact names the float operations of PTX or an AMD code object that may give other bits than Go.
// It cannot read a cubin, and finds none there.
func inexact(tb testing.TB, code []byte) error {
	tb.Helper()
	object, err := elf.NewFile(bytes.NewReader(code))
	if err != nil {
		return inexactPTX(string(code))
	}
	if object.Machine != elf.EM_AMDGPU {
		return nil
	}
	path := filepath.Join(tb.TempDir(), "code")
	must(tb, os.WriteFile(path, code, 0o600))
	listing, err := exec.CommandContext(tb.Context(), refdata.Program(tb, "llvm-objdump-19"), "-D", "-j", ".text", "-j", ".rodata", path).Output()
	must(tb, err)
	return inexactAMD(string(listing))
}

// PTX says what each operation is. Without .rn, even a sum or a product may be fused by the driver.
func inexactPTX(text string) error {
	exact := regexp.MustCompile(`^((add|sub|mul|div|rcp|sqrt)\.rn|(ld|st|cvt|setp)(\.\w+)+|abs|neg|min|max|mov|selp)\.f32(\.\w+)?$`)
	found := map[string]int{}
	for _, match := range regexp.MustCompile(`(?m)^\s*(?:@\S+\s+)?([a-z][\w.]*\.f(?:16|32|64)[\w.]*)\s`).FindAllStringSubmatch(text, -1) {
		if operation := match[1]; !exact.MatchString(operation) || strings.Contains(operation, ".ftz") {
			found[operation]++
		}
	}
	if len(found) > 0 {
		return fmt.Errorf("inexact operations: %v", found)
	}
	return nil
}

// AMD builds the exact quotient from an approximate reciprocal and five fused operations, and corrects an
// approximate root with two. So these must occur in just that proportion. A division of small integers
// adds a fused operation and a truncation.
func inexactAMD(listing string) error {
	exact := regexp.MustCompile(`^((pk_)?(add|sub|subrev|mul)|min3?|max3?|med3|div_(scale|fmas|fixup)|cmpx?_\w+|cvt\w*|rcp_iflag|trunc)$`)
	counts, unknown := map[string]int{}, map[string]int{}
	for _, match := range regexp.MustCompile(`(?m)^\s+v_(\w+?)_(f16|f32|f64)`).FindAllStringSubmatch(listing, -1) {
		switch operation := match[1]; {
		case match[2] != "f32":
			unknown[operation+"_"+match[2]]++
		case operation == "fmac", operation == "mad":
			counts["fma"]++
		case operation == "fma", operation == "rcp", operation == "sqrt", exact.MatchString(operation):
			counts[operation]++
		default:
			unknown[operation+"_f32"]++
		}
	}
	divisions, roots := counts["div_fixup"], counts["sqrt"]
	further := counts["fma"] - 5*divisions - 2*roots
	switch {
	case len(unknown) > 0:
		return fmt.Errorf("inexact operations: %v", unknown)
	case further < 0 || further > counts["trunc"] || counts["rcp"] != divisions:
		return fmt.Errorf("%d fused operations and %d reciprocals do not belong to %d exact divisions and %d exact roots",
			counts["fma"], counts["rcp"], divisions, roots)
	case !strings.Contains(listing, "denorm_mode_32"):
		return errors.New("the listing has no kernel")
	case regexp.MustCompile(`denorm_mode_32 [^3]`).MatchString(listing):
		return errors.New("a kernel flushes denormal numbers")
	}
	return nil
}
