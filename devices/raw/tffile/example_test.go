package tffile_test

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
)

func Example() {
	file, err := os.CreateTemp("", "*.tf")
	if err != nil {
		panic(err)
	}
	defer os.Remove(file.Name()) //nolint:errcheck // an example's file

	writer := tffile.NewWriter(file)
	writer.Begin(tffile.Identity{Run: 7, Counter: 1}, time.Time{}, 1)
	err = writer.WriteLink(tffile.Link{Origin: "ITS", Description: tffile.RawData}, []byte("pages"))
	if err := errors.Join(err, writer.End(), file.Close()); err != nil {
		panic(err)
	}

	timeframes, err := tffile.ReadFile(file.Name())
	if err != nil {
		panic(err)
	}
	block := timeframes[0].Blocks[0]
	fmt.Println(block.Run, block.Origin, string(block.Payload))
	// Output: 7 ITS pages
}
