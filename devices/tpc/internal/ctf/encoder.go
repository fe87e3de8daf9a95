package ctf

import (
	"fmt"
	"math"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/rans"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

// Coded is an entropy-coded timeframe, in version 1.0 with embedded tables. Its zero value is ready
// for Encode, which reuses its memory.
type Coded struct {
	Entry
	words    [blockCount]rans.Words
	encoders [blockCount]*rans.Encoder // by thread
}

// Encode codes a timeframe, some blocks at a time. The result does not depend on their number.
//
// It combines pairs of columns, as O2 does in production, unless a value is too large for that:
// a q_max above 1023 needs split columns.
func (c *Coded) Encode(header Header, from *tpcdata.Compressed, threads int) error {
	size := from.Size()
	if err := checkLengths(from, size); err != nil {
		return err
	}
	if most := max(size.Tracks, size.Attached, size.Residuals, size.Unattached, size.Rows); most > math.MaxUint32 {
		return fmt.Errorf("%w: a column of %d values", ErrOutOfRange, most)
	}
	steps, firstTriggerOrbit, err := stepsOf(&from.Triggers)
	if err != nil {
		return err
	}
	c.Entry = Entry{
		Header: header, Detectors: TPC, Size: size, Mode: from.Mode, Bz: from.Bz, MaxTimeBin: from.MaxTimeBin,
		Version: version10, Combined: true, Blocks: make([]Block, blockCount), firstTriggerOrbit: firstTriggerOrbit,
	}
	columns := blockColumns(from, steps, size, true)
	for block := range pairs {
		c.Combined = c.Combined && columns[block].Fits()
	}
	if !c.Combined {
		columns = blockColumns(from, steps, size, false)
	}
	return eachBlock(&columns, threads, func(thread, block int) error {
		if c.encoders[thread] == nil {
			c.encoders[thread] = new(rans.Encoder)
		}
		return c.encodeBlock(c.encoders[thread], block, &columns[block])
	})
}

func (c *Coded) encodeBlock(encoder *rans.Encoder, block int, column *blockColumn) error {
	if column.length == 0 {
		c.Blocks[block], c.words[block] = Block{Storage: Empty}, c.words[block][:0]
		return nil
	}
	var coded rans.Block
	if block >= firstTriggerBlock { // O2 takes these steps as signed, so a table would need its symbols in another order
		coded = encoder.Pack(c.words[block], column.Column)
	} else {
		coded = encoder.Encode(c.words[block], column.Column, math.MaxUint32>>(32-8*column.valueBytes))
	}
	c.Blocks[block], c.words[block] = describe(&coded, column), coded.Words
	const basketOverhead = 256
	if len(coded.Words) > rootio.MaxRecordBytes-basketOverhead {
		return fmt.Errorf("%w: %d bytes in one block", ErrOutOfRange, len(coded.Words))
	}
	return nil
}

// objects returns the entry as the objects of the tree's top branches.
func (c *Coded) objects() []*rootio.Object {
	const wrapperBytes, alignment = 2592, 16 // of O2's flat buffer
	objects, metadata, bufferBytes := make([]*rootio.Object, blockCount+2), make([]any, blockCount), wrapperBytes
	for block, words := range c.words {
		metadata[block], objects[1+block] = c.Blocks[block].objects(words)
		bufferBytes += (len(words) + alignment - 1) / alignment * alignment
	}
	flags := 0
	if c.Combined {
		flags = combinedFlag
	}
	objects[0] = object(members{
		"mRegistry":  object(members{"nFilledBlocks": blockCount, "size": bufferBytes}),
		"mANSHeader": object(members{"majorVersion": c.Version.Major, "minorVersion": c.Version.Minor}),
		"mHeader": object(members{
			"det": object(members{"mID": tpcNumber}), "dictTimeStamp": c.DictionaryTime, "majorVersion": 1, // of the dictionary's format
			"nTracks": c.Size.Tracks, "nAttachedClusters": c.Size.Attached, "nAttachedClustersReduced": c.Size.Residuals,
			"nUnattachedClusters": c.Size.Unattached, "nSliceRows": c.Size.Rows, "nTriggers": c.Size.Triggers,
			"nComppressionModes": c.Mode, "solenoidBz": c.Bz, "maxTimeBin": c.MaxTimeBin,
			"flags": flags, "firstOrbitTrig": c.firstTriggerOrbit,
		}),
		"mMetadata": metadata,
	})
	objects[1+blockCount] = object(members{
		"run": c.Run, "creationTime": c.CreatedMs, "firstTForbit": c.FirstOrbit, "tfCounter": c.Counter,
		"detectors": object(members{"v": c.Detectors}),
	})
	return objects
}
