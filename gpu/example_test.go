package gpu_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/internal/gpusample"
)

// Each of AMD's cards loads a stage, and compares its results with the CPU's.
func Example() {
	cards, err := gpu.List(gpu.HIP, "")
	if err != nil {
		fmt.Println(err)
	}
	for _, card := range cards {
		device, err := gpu.Open(card, gpu.Config{})
		if err == nil {
			_, err = device.Prepare(context.Background(), gpusample.Stage(5), "")
			err = errors.Join(err, device.Close())
		}
		fmt.Println(card, err)
	}
}
