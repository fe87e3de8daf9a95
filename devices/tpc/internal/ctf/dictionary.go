package ctf

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/rans"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

// Dictionary is a set of external tables. Any number of readers may share it.
type Dictionary struct {
	// Time is the stamp by which an entry names its dictionary.
	Time uint32
	// Combined says that it is for entries with combined columns.
	Combined bool

	lookups [firstTriggerBlock]map[Version]func() (*rans.Lookup, error)
}

// ReadDictionary reads a ROOT file with a dictionary, as a tree or as a memory image.
func ReadDictionary(source io.ReaderAt, size int64) (*Dictionary, error) {
	file, err := rootio.Open(source, size)
	if err != nil {
		return nil, err
	}
	key, err := file.Key(payload.Key)
	if err != nil {
		key, err = file.Key("ctf_dictionary")
	}
	d := &Dictionary{}
	switch {
	case file.Damage != nil:
		err = file.Damage
	case err == nil && key.Class == "TTree":
		err = d.readTree(file, key.Name)
	case err == nil && key.Class == "vector<char>":
		var body []byte
		if body, err = file.Bytes(key); err == nil {
			err = d.readImage(body[min(len(body), 4):]) // after the vector's length
		}
	case err == nil:
		err = fmt.Errorf("%w: it is a %q, not a CTF dictionary", payload.ErrWrongType, key.Class)
	default:
		err = errors.New("the ROOT file holds no CTF dictionary")
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

// UnmarshalBinary is [ReadDictionary] for a condition.
func (d *Dictionary) UnmarshalBinary(data []byte) error {
	read, err := ReadDictionary(bytes.NewReader(data), int64(len(data)))
	if err == nil {
		*d = *read
	}
	return err
}

func (d *Dictionary) readTree(file *rootio.File, name string) error {
	tree, err := file.Tree(name)
	if err = cmp.Or(err, file.Damage); err != nil {
		return err
	}
	s, e := entrySource{file: file, tree: tree}, Entry{}
	if s.wrapper(&e); s.err != nil {
		return s.err
	}
	d.Time, d.Combined = e.DictionaryTime, e.Combined
	for block := range d.lookups {
		b := &e.Blocks[block]
		words, err := s.payload(block, b)
		if err == nil {
			err = d.setTable(block, words[:wordBytes*int(b.TableWords)], binary.BigEndian, b.First, b.Bits)
		}
		if err != nil {
			return fmt.Errorf("block %d: %w", block, err)
		}
		if words != nil {
			tree.Branches[blockBranch(block)+"payload"].Trim(0)
		}
	}
	return nil
}

// readImage reads the memory image of O2's EncodedBlocks, whose pointers are those of the process that wrote it.
func (d *Dictionary) readImage(image []byte) error {
	const (
		blockCountAt, detectorAt, timeAt, flagsAt  = 8, 36, 40, 80
		metadataAt, metadataBytes, bitsAt, firstAt = 96, 64, 27, 32
		blocksAt, blockBytes, wordsAt, addressAt   = 1760, 32, 8, 24
	)
	le := binary.LittleEndian
	if len(image) < blocksAt+blockCount*blockBytes || le.Uint32(image[blockCountAt:]) != blockCount ||
		le.Uint32(image[detectorAt:]) != tpcNumber {
		return fmt.Errorf("%w: the memory image is not that of a TPC dictionary of %d blocks", rootio.ErrUnsupported, blockCount)
	}
	d.Time, d.Combined = le.Uint32(image[timeAt:]), le.Uint32(image[flagsAt:])&combinedFlag != 0
	for block := range d.lookups {
		metadata, place := image[metadataAt+block*metadataBytes:], image[blocksAt+block*blockBytes:]
		var table []byte
		if size := wordBytes * uint64(le.Uint32(place[wordsAt:])); size > 0 {
			start := le.Uint64(place[addressAt:]) - le.Uint64(image)
			if start > uint64(len(image)) || size > uint64(len(image))-start {
				return corruptf("block %d lies outside the memory image", block)
			}
			table = image[start : start+size]
		}
		if err := d.setTable(block, table, le, le.Uint32(metadata[firstAt:]), metadata[bitsAt]); err != nil {
			return fmt.Errorf("block %d: %w", block, err)
		}
	}
	return nil
}

// setTable keeps the counts of a block. Each version of the coder scales them in its own way, when first needed.
func (d *Dictionary) setTable(block int, dense []byte, order binary.ByteOrder, first uint32, precision uint8) error {
	counts, err := rans.ParseCounts(dense, order, first)
	once := func(scale func(int) (*rans.Table, error)) func() (*rans.Lookup, error) {
		return sync.OnceValues(func() (*rans.Lookup, error) {
			table, err := scale(int(precision))
			if err != nil {
				return nil, fmt.Errorf("%w: %w", ErrDictionary, err)
			}
			return table.Lookup(), nil
		})
	}
	d.lookups[block] = map[Version]func() (*rans.Lookup, error){version01: once(counts.ScaleV01), version10: once(counts.ScaleV10)}
	return err
}

// NeedsDictionary reports whether any block was coded with an external table.
func (e *Entry) NeedsDictionary() bool {
	return slices.ContainsFunc(e.Blocks, func(b Block) bool { return b.external() })
}

// check tests that the dictionary, which may be nil, is the one that an entry needs.
func (d *Dictionary) check(e *Entry) error {
	switch {
	case !e.NeedsDictionary():
		return nil
	case d == nil:
		return fmt.Errorf("%w: the entry needs %s, and none was given", ErrDictionary, dictionaryName(e.DictionaryTime, e.Combined))
	case d.Time != e.DictionaryTime || d.Combined != e.Combined:
		return fmt.Errorf("%w: the entry needs %s, but was given %s",
			ErrDictionary, dictionaryName(e.DictionaryTime, e.Combined), d)
	}
	return nil
}

func (d *Dictionary) String() string { return dictionaryName(d.Time, d.Combined) }

func dictionaryName(time uint32, combined bool) string {
	return fmt.Sprintf("the CTF dictionary with time stamp %d for %s columns", time, columnsName(combined))
}

func columnsName(combined bool) string {
	if combined {
		return "combined"
	}
	return "split"
}

func (d *Dictionary) lookup(block int, version Version) (*rans.Lookup, error) {
	if block >= len(d.lookups) {
		return nil, corruptf("triggers have no table")
	}
	return d.lookups[block][version]()
}
