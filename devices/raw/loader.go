package raw

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/driftline-dpl/driftline/devices/inputs"
	"github.com/driftline-dpl/driftline/devices/internal/unused"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/dpl"
)

// maxBlocks is over ten times what the whole experiment has in its longest timeframe.
const maxBlocks = 1 << 23

// loader reads one timeframe into the reader's outputs.
type loader struct {
	device *reader
	input  inputs.File
	file   *tffile.Reader
	meta   tffile.Meta
	tf     *dpl.Timeframe

	tables []table
	ballot ballot
	unused unused.Tally
	mark   uint64
	// damage is held back until the timeframe is known to be selected.
	damage []error
	faults int
	// failure is why the timeframe cannot be read to its end.
	failure error
}

func newLoader(device *reader, input inputs.File, file *tffile.Reader, meta tffile.Meta, tf *dpl.Timeframe) *loader {
	return &loader{device: device, input: input, file: file, meta: meta, tf: tf, tables: make([]table, len(device.Blocks))}
}

// nextBlock returns the next sound header, if there is one.
func (l *loader) nextBlock() (header tffile.Header, found bool) {
	const maxListed = 20
	for l.failure == nil {
		header, err := l.file.NextBlock()
		if err == nil || errors.Is(err, io.EOF) {
			return header, err == nil
		}
		if l.faults++; !errors.Is(err, tffile.ErrCorrupt) {
			l.failure = err
		} else if l.faults <= maxListed {
			l.damage = append(l.damage, err)
		}
	}
	return tffile.Header{}, false
}

// load reads the blocks from header on, and sets the timeframe's identity and status.
func (l *loader) load(ctx context.Context, header tffile.Header, found bool, previous dpl.Identity) error {
	for blocks := 1; found; blocks++ {
		if err := l.loadBlock(ctx, &header); err != nil {
			return err
		}
		if header, found = l.nextBlock(); found && blocks == maxBlocks {
			l.failure, found = fmt.Errorf("timeframe %d has more than %d blocks", l.meta.Number, maxBlocks), false
		}
	}

	identity, dissent := l.ballot.count(previous)
	identity.Source, identity.CreatedMs = l.input.Name, previous.CreatedMs
	if !l.meta.Created.IsZero() {
		identity.CreatedMs = uint64(l.meta.Created.UnixMilli())
	}
	l.tf.Identity = identity
	if l.failure != nil {
		l.tf.Fail(l.failure)
		return nil //nolint:nilerr // only this timeframe fails
	}
	if err := l.unused.Settle(l.device.Unused, l.tf); err != nil {
		return l.input.Blame(fmt.Errorf("timeframe %d %w", l.meta.Number, err))
	}
	for _, cause := range slices.Concat(l.damage, dissent) {
		l.tf.Damage(cause)
	}
	if unlisted := l.faults - len(l.damage); unlisted > 0 {
		l.tf.Damage(fmt.Errorf("%d more blocks are corrupt", unlisted))
	}
	for i := range l.tables {
		if err := l.tables[i].finish(ctx, l.tf, l.mark); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) loadBlock(ctx context.Context, header *tffile.Header) error {
	if header.Link == tffile.MarkLink() && header.Size == tffile.MarkSize {
		l.failure = binary.Read(l.file, binary.LittleEndian, &l.mark)
		return nil
	}
	l.ballot.add(header)
	if !l.device.Share.has(header.Link) {
		return nil
	}
	output := slices.Index(detectors, header.Origin)
	if output < 0 || header.Description != tffile.RawData {
		output = len(detectors)
	}
	if !l.device.Blocks[output].Wanted() {
		l.unused.AddBlock(header)
		return nil
	}
	table := &l.tables[output]
	left := l.meta.Offset + l.meta.Size - header.Offset
	if table.output == nil {
		if err := table.start(l.tf, &l.device.Blocks[output], min(left, l.device.memory)); err != nil {
			return err
		}
	}
	start := table.used
	for end := start + header.Size; table.used < end && l.failure == nil; {
		// An unchecked size is believed only as far as data arrives.
		needed := int64(1)
		if l.file.SizesChecked() {
			needed = end - table.used
		}
		room, err := table.room(ctx, l.tf, needed, left-(table.used-start))
		if err != nil {
			return err
		}
		n, err := l.file.Read(room)
		table.used, l.failure = table.used+int64(n), err
	}
	payload := table.addRow(header, start)
	if output < len(detectors) && !header.HasOrbit() {
		l.ballot.addPage(payload)
	}
	if l.device.Unused.Minds(header.Link) {
		l.unused.AddTPCPages(payload)
	}
	return nil
}
