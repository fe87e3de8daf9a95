package fst

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/driftline-dpl/driftline/internal/batches"
	"github.com/driftline-dpl/driftline/outfile"
)

// checkQC compares the run's last histograms with its stored timeframes, and returns how many were sampled.
// Expendable devices may skip any, and may leave no file at all.
func checkQC(dir string, entries []storedTimeframe) (sampled int, err error) {
	// Of the publications, by number, the first column has the timeframes and the second the clusters.
	var sums [2]map[uint32]int
	var last uint32
	for i, table := range []struct{ files, column string }{{"qc.tables/scalars*.arrow", "timeframes"}, {"qc*.arrow", "clusters"}} {
		sums[i] = map[uint32]int{}
		paths, globErr := outfile.Folder{Dir: dir}.Glob(table.files)
		err = errors.Join(err, globErr, batches.Each(paths, func(column batches.Columns) {
			for row, count := range column(table.column).(*array.Uint64).Values() {
				publication := column("summary").(*array.Uint32).Value(row)
				sums[i][publication], last = sums[i][publication]+int(count), max(last, publication)
			}
		}))
	}
	if err != nil {
		return 0, err
	}
	var sizes []int
	for _, entry := range entries {
		sizes = append(sizes, entry.digest.Clusters)
	}
	return sums[0][last], judgeQC(sums[0][last], sums[1][last], sizes)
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
