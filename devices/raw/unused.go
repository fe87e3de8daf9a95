package raw

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/zs"
	"github.com/driftline-dpl/driftline/dpl"
)

// unused tallies the data of a timeframe that the workflow leaves out.
type unused struct {
	kinds         map[string]bool
	blocks, bytes int64
	tpc           zs.Census
}

// addBlock takes a block that no device consumes.
func (u *unused) addBlock(header *tffile.Header) {
	const maxKinds = 30
	// DataDistribution's notice that the timeframe exists says nothing beyond its identity.
	if header.Size == 0 || header.Origin == "FLP" && header.Description == "DISTSUBTIMEFRAME" {
		return
	}
	u.blocks, u.bytes = u.blocks+1, u.bytes+header.Size
	if u.kinds == nil {
		u.kinds = map[string]bool{}
	}
	if len(u.kinds) < maxKinds {
		u.kinds[header.Origin+"/"+header.Description] = true
	}
}

// addTPCPages takes a payload of which only the ZS pages are used.
func (u *unused) addTPCPages(payload []byte) { u.tpc.Add(payload, zs.Window{}) }

// settle counts the unused data, or returns the end of a sentence that refuses it.
func (u *unused) settle(device *reader, tf *dpl.Timeframe) error {
	kinds := slices.Sorted(maps.Keys(u.kinds))
	for i, pages := range []int64{u.tpc.IDC, u.tpc.SAC, u.tpc.Other} {
		if pages > 0 {
			kinds = append(kinds, []string{"TPC IDC pages", "TPC SAC pages", "TPC pages of other kinds than ZS"}[i])
		}
	}
	if len(kinds) > 0 && device.RefuseUnused && device.Only == "" {
		return fmt.Errorf("has data that this workflow would not store: %s; give --only tpc-zs to leave it out", strings.Join(kinds, ", "))
	}
	for _, kind := range kinds {
		tf.Note("Left out, since the workflow does not use them: " + kind + ".")
	}
	if u.blocks > 0 {
		tf.Count("unused_blocks", u.blocks)
		tf.Count("unused_block_bytes", u.bytes)
	}
	if pages := u.tpc.IDC + u.tpc.SAC + u.tpc.Other; pages > 0 {
		tf.Count("unused_tpc_pages", pages)
	}
	return nil
}
