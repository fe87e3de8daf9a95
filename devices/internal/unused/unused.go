// Package unused accounts for the raw data that a workflow leaves out.
package unused

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/raw/rawdata"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/dpl"
)

// Options are those of a source of raw data about what its workflow does not use.
type Options struct {
	RefuseUnused bool   `option:"refuse-unused" default:"false" help:"Stop at data that the workflow would leave out: blocks that no device takes, and TPC pages other than ZS."`
	Only         string `option:"only" flag:"only" enum:"tpc-zs" help:"Accept that the workflow uses only this data, and count the rest."`
}

// Settle is for a source other than tf-reader. It counts the unused data of a timeframe, or
// returns the end of a sentence that refuses it.
func (o Options) Settle(tf *dpl.Timeframe, wanted, unwanted []*rawdata.Blocks) error {
	var u Tally
	for _, blocks := range unwanted {
		for i := range blocks.Len() {
			u.AddBlock(&tffile.Header{Link: blocks.Link(i), Size: int64(len(blocks.Payload.Row(i)))})
		}
	}
	for _, blocks := range wanted {
		for i := range blocks.Len() {
			if o.Minds(blocks.Link(i)) {
				u.AddTPCPages(blocks.Payload.Row(i))
			}
		}
	}
	return u.Settle(o, tf)
}

// Minds reports whether the kinds of a link's pages matter.
func (o Options) Minds(link tffile.Link) bool {
	return (o.RefuseUnused || o.Only != "") && link.Origin == "TPC" && link.Description == tffile.RawData
}

// Tally counts the data of a timeframe that the workflow leaves out.
type Tally struct {
	kinds         map[string]bool
	blocks, bytes int64
	tpc           zspage.Foreign
}

// AddBlock takes a block that no device consumes.
func (u *Tally) AddBlock(header *tffile.Header) {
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

// AddTPCPages takes a payload of which only the ZS pages are used.
func (u *Tally) AddTPCPages(payload []byte) { u.tpc.Add(payload) }

// Settle counts the unused data, or returns the end of a sentence that refuses it.
func (u *Tally) Settle(options Options, tf *dpl.Timeframe) error {
	kinds := slices.Sorted(maps.Keys(u.kinds))
	for i, pages := range []int64{u.tpc.IDC, u.tpc.SAC, u.tpc.Other} {
		if pages > 0 {
			kinds = append(kinds, []string{"TPC IDC pages", "TPC SAC pages", "TPC pages of other kinds than ZS"}[i])
		}
	}
	if len(kinds) > 0 && options.RefuseUnused && options.Only == "" {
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
