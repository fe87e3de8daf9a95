package fst

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/driftline-dpl/driftline/internal/batches"
	"github.com/driftline-dpl/driftline/outfile"
)

// checkQC compares the run's one publication with its stored timeframes, and returns how many were sampled.
// Expendable devices may skip any, and may leave no file at all.
func checkQC(dir string, entries []storedTimeframe) (sampled int, err error) {
	sum := func(files, name string) (total int) {
		paths, globErr := outfile.Folder{Dir: dir}.Glob(files)
		err = errors.Join(err, globErr, batches.Each(paths, func(column batches.Columns) {
			for _, count := range column(name).(*array.Uint64).Values() {
				total += int(count)
			}
		}))
		return total
	}
	sampled, clusters := sum("qc.tables/scalars*.arrow", "timeframes"), sum("qc*.arrow", "clusters")
	if err != nil {
		return 0, err
	}
	var sizes []int
	for _, entry := range entries {
		sizes = append(sizes, entry.digest.Clusters)
	}
	return sampled, judgeQC(sampled, clusters, sizes)
}

// judgeQC requires as many clusters as that many of the timeframes can have: exactly all, if none was skipped.
func judgeQC(sampled, clusters int, sizes []int) error {
	if sampled > len(sizes) {
		return fmt.Errorf("quality control has seen %d timeframes, of %d", sampled, len(sizes))
	}
	slices.Sort(sizes)
	var least, most int
	for i := range sampled {
		least, most = least+sizes[i], most+sizes[len(sizes)-1-i]
	}
	if clusters < least || clusters > most {
		return fmt.Errorf("quality control has %d clusters in %d timeframes, which have from %d to %d", clusters, sampled, least, most)
	}
	return nil
}
