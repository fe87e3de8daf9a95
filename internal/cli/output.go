package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// CheckReportPath refuses before the work what would fail after it.
func CheckReportPath(flag, path string) error {
	if path == "" {
		return nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s %s is a folder", flag, path)
	}
	if isSpecial(path) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	trial, err := renameio.TempFile(filepath.Dir(path), path)
	if err != nil {
		return fmt.Errorf("%s %s cannot be written: %w", flag, path, errors.Unwrap(err))
	}
	return trial.Cleanup()
}

// isSpecial reports whether a path, such as /dev/stdout, must not be replaced by a rename.
func isSpecial(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && !info.Mode().IsRegular()
}

// ReplaceFile writes a report so that no reader sees a part of it.
func ReplaceFile(path string, content []byte) error {
	if isSpecial(path) {
		target, _ := os.Stat(path)
		for _, stream := range []*os.File{os.Stdout, os.Stderr} {
			if info, _ := stream.Stat(); os.SameFile(info, target) { // opening it again would empty the file that it goes to
				_, err := stream.Write(content)
				return err
			}
		}
		return os.WriteFile(path, content, 0o666)
	}
	return renameio.WriteFile(path, content, 0o666, renameio.WithTempDir(filepath.Dir(path)))
}

// PrintJSON prints a value on standard output, indented.
func PrintJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
