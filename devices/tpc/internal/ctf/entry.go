package ctf

import (
	"cmp"
	"fmt"
	"math"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/rans"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

// Entry describes a timeframe of a file. The fields after Detectors are set if these include the [TPC].
type Entry struct {
	Header
	Detectors Detectors

	Size       tpcdata.CompressedSize
	Mode       uint8
	Bz         float32 // in kG, or [tpcdata.NotRecorded]
	MaxTimeBin int32   // or [tpcdata.NotRecorded]

	Version        Version
	Combined       bool   // pairs of columns share a block
	DictionaryTime uint32 // the time stamp of the external dictionary, or 0
	Blocks         []Block

	number            int64
	firstTriggerOrbit uint32
}

// Bytes returns the size of the blocks.
func (e *Entry) Bytes() (bytes int64) {
	for i := range e.Blocks {
		bytes += wordBytes * int64(e.Blocks[i].words())
	}
	return bytes
}

// Coding says in a few words how the entry was coded.
func (e *Entry) Coding() string {
	tables := "embedded tables"
	if e.NeedsDictionary() {
		tables = fmt.Sprint("dictionary ", e.DictionaryTime)
	}
	return fmt.Sprintf("ANS %v, %s, %s", e.Version, columnsName(e.Combined), tables)
}

// entrySource reads the members of one entry. After its first error it returns zeros.
type entrySource struct {
	file   *rootio.File
	tree   *rootio.Tree
	number int64
	// buffer, if there is one, takes the baskets that hold a single entry.
	buffer *[]byte
	err    error
}

func (s *entrySource) bytes(name string) []byte {
	branch := s.tree.Branches[name]
	if s.err == nil && branch == nil {
		s.err = cmp.Or(s.file.Damage, corruptf("the tree has no branch %s", name))
	}
	if s.err != nil {
		return nil
	}
	var data []byte
	if s.buffer != nil {
		data, s.err = branch.EntryIn(s.buffer, s.number)
	} else {
		data, s.err = branch.Entry(s.number)
	}
	return data
}

// unsigned reads a number of at most size bytes.
func (s *entrySource) unsigned(name string, size int) (value uint64) {
	data := s.bytes(name)
	if s.err == nil && (len(data) == 0 || len(data) > size) {
		s.err = corruptf("branch %s has an entry of %d bytes", name, len(data))
		return 0
	}
	for _, b := range data {
		value = value<<8 | uint64(b)
	}
	return value
}

func (s *entrySource) u8(name string) uint8   { return uint8(s.unsigned(name, 1)) }
func (s *entrySource) u32(name string) uint32 { return uint32(s.unsigned(name, 4)) }
func (s *entrySource) count(name string) int  { return int(s.u32(headerPrefix + name)) }

// optional reads a member that older files lack.
func (s *entrySource) optional(name string, size int, absent uint64) uint64 {
	if s.tree.Branches[name] == nil {
		return absent
	}
	return s.unsigned(name, size)
}

func (s *entrySource) header(e *Entry) {
	e.Header = Header{
		Run: s.unsigned("run", 8), CreatedMs: s.optional("creationTime", 8, 0),
		FirstOrbit: s.u32("firstTForbit"), Counter: uint32(s.optional("tfCounter", 4, 0)),
	}
	e.Detectors = Detectors(s.u32("detectors.v"))
	if s.err == nil && e.Run > math.MaxUint32 {
		s.err = corruptf("the run number is %d", e.Run)
	}
}

func (s *entrySource) wrapper(e *Entry) {
	notRecorded := int32(tpcdata.NotRecorded)
	e.Size = tpcdata.CompressedSize{
		Tracks: s.count("nTracks"), Attached: s.count("nAttachedClusters"), Residuals: s.count("nAttachedClustersReduced"),
		Unattached: s.count("nUnattachedClusters"), Rows: s.count("nSliceRows"),
		Triggers: int(s.optional(headerPrefix+"nTriggers", 2, 0)),
	}
	e.Mode = s.u8(headerPrefix + "nComppressionModes")
	e.Bz = math.Float32frombits(uint32(s.optional(headerPrefix+"solenoidBz", 4, uint64(math.Float32bits(tpcdata.NotRecorded)))))
	e.MaxTimeBin = int32(s.optional(headerPrefix+"maxTimeBin", 4, uint64(notRecorded)))
	e.Version = Version{s.u8(wrapperBranch + "mANSHeader.majorVersion"), s.u8(wrapperBranch + "mANSHeader.minorVersion")}
	e.Combined = s.u32(headerPrefix+"flags")&combinedFlag != 0
	e.DictionaryTime = uint32(s.optional(headerPrefix+"dictTimeStamp", 4, 0))
	e.firstTriggerOrbit = uint32(s.optional(headerPrefix+"firstOrbitTrig", 4, noTriggerOrbit))
	e.Blocks = s.blocks()
}

func (s *entrySource) blocks() (blocks []Block) {
	const mostBytes = 1 << 16
	count := blockCount
	if s.tree.Branches[metadataBranch(blockCount2023)] != nil {
		count = blockCount2023
	}
	data := s.bytes(metadataBranch(count))
	if s.err != nil {
		return nil
	}
	classes := s.file.Classes
	if classes.Named(metadataClass.Name) == nil {
		classes = knownMetadata
	}
	objects, err := classes.Objects(metadataClass.Name, data[:min(len(data), mostBytes)])
	if err == nil {
		err = rootio.Unmarshal(objects, &blocks)
	}
	if err == nil && len(blocks) != count {
		err = corruptf("%d blocks are described instead of %d", len(blocks), count)
	}
	if err != nil {
		s.err = fmt.Errorf("branch %s: %w", metadataBranch(count), err)
	}
	return blocks
}

// payload reads the words of a block. They are valid until the next use of the block's branch, or of the buffer.
func (s *entrySource) payload(block int, b *Block) (rans.Words, error) {
	if b.words() == 0 {
		return nil, nil
	}
	data := s.bytes(blockBranch(block) + "payload")
	if s.err != nil {
		return nil, s.err
	}
	if len(data) != 1+wordBytes*b.words() || data[0] == 0 {
		return nil, corruptf("%d bytes are stored for %d words", len(data), b.words())
	}
	return data[1:], nil
}

// check tests that the entry's counters and blocks agree.
func (e *Entry) check() error {
	if e.Version != version10 && e.Version != version01 {
		return fmt.Errorf("%w: version %v of the entropy coder", rootio.ErrUnsupported, e.Version)
	}
	for block, column := range shapes(e.Size, e.Combined) {
		values := 0
		if block < len(e.Blocks) && e.Blocks[block].Storage != Empty {
			values = e.Blocks[block].Values
		}
		if values != column.length {
			return corruptf("block %d (%s) has %d values, but the header counts %d", block, column.name, values, column.length)
		}
	}
	return nil
}
