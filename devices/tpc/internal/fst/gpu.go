package fst

import (
	"fmt"

	"github.com/driftline-dpl/driftline/gpu"
)

// findGPUs names the cards that the devices will choose from. Under auto they do without any that fail.
func findGPUs(choice, library string) (names []string, err error) {
	for _, backend := range []gpu.Backend{gpu.HIP, gpu.CUDA} {
		if names != nil || choice != "auto" && choice != string(backend) {
			continue
		}
		cards, err := gpu.List(backend, library)
		if err != nil && choice != "auto" {
			return nil, fmt.Errorf("--gpu %s: %w", choice, err)
		}
		for _, card := range cards {
			names = append(names, card.Name)
		}
	}
	return names, nil
}

// checkGPU tells from a workflow's totals whether it has used a GPU, and refuses the CPU if one was demanded.
func (t *test) checkGPU(totals map[string]int64) (used bool, err error) {
	if _, used = totals["gpu_microseconds"]; !used && t.GPU != "auto" && t.GPU != "off" {
		return false, fmt.Errorf("nothing ran on a GPU, in spite of --gpu %s", t.GPU)
	}
	return used, nil
}
