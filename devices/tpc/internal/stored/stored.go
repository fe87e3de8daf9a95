// Package stored reads back what the TPC's workflows have written, and compares it with other clusters and with the truth.
package stored

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/driftline-dpl/driftline/devices/internal/flat"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/batches"
	"github.com/driftline-dpl/driftline/outfile"
)

// Clusters reads those of a timeframe in an output folder.
func Clusters(dir string, tf uint32) (*tpcdata.Clusters, error) {
	paths, err := outfile.Folder{Dir: dir}.Glob("clusters*.arrow")
	clusters := new(tpcdata.Clusters)
	for _, path := range paths {
		err = errors.Join(err, flat.Read(path, tf, clusters))
	}
	return clusters, err
}

// Tracks reads those columns of a timeframe's tracks that are compared with the truth. The field and the drift are not among them.
func Tracks(dir string, tf uint32) (*tpcdata.FittedTracks, error) {
	paths, err := outfile.Folder{Dir: dir}.Glob("tracks*.arrow")
	tracks := &tpcdata.FittedTracks{Clusters: tpcdata.ClusterList{Offsets: []int64{0}}}
	return tracks, errors.Join(err, batches.Each(paths, func(column batches.Columns) {
		if column("tf").(*array.Uint32).Value(0) != tf {
			return
		}
		tracks.Sector = append(tracks.Sector, column("sector").(*array.Uint8).Values()...)
		for name, to := range map[string]*[]float32{
			"x": &tracks.X, "y": &tracks.Y, "z": &tracks.Z, "sin_phi": &tracks.SinPhi, "tgl": &tracks.Tgl, "q_pt": &tracks.QPt, "time": &tracks.Time,
		} {
			*to = append(*to, column(name).(*array.Float32).Values()...)
		}
		covariances, lists := column("covariance").(*array.FixedSizeList), column("clusters").(*array.LargeList)
		for row := range lists.Len() {
			first, end := covariances.ValueOffsets(row)
			tracks.Covariance = append(tracks.Covariance, [15]float32(covariances.ListValues().(*array.Float32).Values()[first:end]))
			first, end = lists.ValueOffsets(row)
			tracks.Clusters.Values = append(tracks.Clusters.Values, lists.ListValues().(*array.Uint32).Values()[first:end]...)
			tracks.Clusters.Offsets = append(tracks.Clusters.Offsets, int64(len(tracks.Clusters.Values)))
		}
	}))
}
