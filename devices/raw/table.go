package raw

import (
	"context"

	"github.com/driftline-dpl/driftline/devices/raw/rawdata"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/dpl"
)

// table builds one output. Payloads are read straight into the pool; the small columns are
// filled at the end, when their length is known.
type table struct {
	output   *dpl.Output[rawdata.Blocks]
	payloads []byte
	used     int64
	rows     []row
}

type row struct {
	tffile.Link
	fileOffset, end int64
}

// start reserves addresses, so that the output grows in place up to this many bytes of blocks.
func (t *table) start(tf *dpl.Timeframe, output *dpl.Output[rawdata.Blocks], bytes int64) error {
	const smallestBlock = 80
	t.output = output
	return output.Reserve(tf, int(min(bytes/smallestBlock+1, maxBlocks)), int(bytes))
}

// room returns free space of at least the needed size. It takes no more than limit.
func (t *table) room(ctx context.Context, tf *dpl.Timeframe, needed, limit int64) ([]byte, error) {
	const leastStep, growth = 1 << 20, 4 // each step asks the supervisor
	if int64(len(t.payloads))-t.used < needed {
		size := t.used + min(limit, max(needed, leastStep, t.used/growth))
		blocks, err := t.output.MakeUnzeroed(ctx, tf, 0, int(size))
		if err != nil {
			return nil, err
		}
		t.payloads = blocks.Payload.Values
		tf.Progress()
	}
	return t.payloads[t.used:], nil
}

// addRow records the block whose payload was read from start on, and returns that payload.
func (t *table) addRow(header *tffile.Header, start int64) []byte {
	t.rows = append(t.rows, row{header.Link, header.Offset, t.used})
	return t.payloads[start:t.used]
}

// finish makes the output, unless it has no block.
func (t *table) finish(ctx context.Context, tf *dpl.Timeframe, mark uint64) error {
	if t.output == nil {
		return nil
	}
	blocks, err := t.output.Make(ctx, tf, len(t.rows), int(t.used))
	if err != nil {
		return err
	}
	for i, row := range t.rows {
		copy(blocks.Origin[i][:], row.Origin)
		copy(blocks.Description[i][:], row.Description)
		blocks.SubSpec[i], blocks.FileOffset[i], blocks.Payload.Offsets[i+1] = row.SubSpec, row.fileOffset, row.end
	}
	blocks.Mark = mark
	return nil
}
