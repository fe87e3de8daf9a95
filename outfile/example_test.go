package outfile_test

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/driftline-dpl/driftline/outfile"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // an example's folder

	file, err := outfile.Create(filepath.Join(dir, "counts.txt"))
	if err == nil {
		_, err = fmt.Fprintln(file, 42)
	}
	if err != nil {
		panic(err)
	}
	list := func() string {
		entries, _ := os.ReadDir(dir)
		return entries[0].Name()
	}
	fmt.Println(list())
	fmt.Println(file.Commit(), list())
	// Output:
	// counts.txt.part
	// <nil> counts.txt
}
