package stored

import (
	"reflect"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// twoClusters has clusters that differ in every column.
func twoClusters() (*tpcdata.Clusters, []reflect.Value) {
	table := new(tpcdata.Clusters)
	var columns []reflect.Value
	for _, column := range reflect.ValueOf(table).Elem().Fields() {
		column.Set(reflect.MakeSlice(column.Type(), 2, 2))
		column.Index(1).SetUint(7)
		columns = append(columns, column)
	}
	return table, columns
}

func TestEveryBitChangesTheDigest(t *testing.T) {
	table, columns := twoClusters()
	seen := map[uint64]bool{DigestOf(table).Set: true}
	for i, column := range columns {
		for bit := range column.Type().Elem().Bits() {
			column.Index(0).SetUint(1 << bit)
			set := DigestOf(table).Set
			if seen[set] {
				t.Errorf("bit %d of column %d is lost", bit, i)
			}
			seen[set] = true
		}
		column.Index(0).SetUint(0)
	}
}

func TestOnlyWholeClustersMayChangePlaces(t *testing.T) {
	table, columns := twoClusters()
	before := DigestOf(table)
	for i, column := range columns {
		reflect.Swapper(column.Interface())(0, 1)
		if after := DigestOf(table); after.SameSet(before) != (i == len(columns)-1) || after == before {
			t.Errorf("with %d columns swapped, %v became %v", i+1, before, after)
		}
	}
}
