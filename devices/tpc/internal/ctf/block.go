package ctf

import (
	"encoding/binary"
	"fmt"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/rans"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

// Storage is the way a block holds its values.
type Storage uint8

// The kinds of storage.
const (
	EntropyCoded Storage = iota
	rootCompressed
	plain
	Empty
	Packed
)

// Block describes a block. It is O2's Metadata, some of whose fields change meaning with the storage.
type Block struct {
	Storage       Storage `root:"opt"`
	Values        int     `root:"messageLength"`
	ValueBytes    uint8   `root:"messageWordSize"`
	Streams       uint8   `root:"nStreams,optional"`
	LowerBound    uint8   `root:"streamSize"`      // as a power of 2, in version 1.0
	Bits          uint8   `root:"probabilityBits"` // the table's precision, or the width of packed values
	First         uint32  `root:"min"`             // the table's first symbol, or the offset of packed values
	Last          uint32  `root:"max"`
	Literals      int     `root:"nLiterals"`
	LiteralOffset uint32  `root:"literalsPackingOffset,optional"`
	LiteralWidth  uint8   `root:"literalsPackingWidth,optional"`
	TableWords    uint32  `root:"nDictWords"`
	DataWords     uint32  `root:"nDataWords"`
	LiteralWords  uint32  `root:"nLiteralWords"`
}

const wordBytes = 4

func (b *Block) words() int { return int(b.TableWords) + int(b.DataWords) + int(b.LiteralWords) }

// external reports whether the block was coded with a dictionary's table.
func (b *Block) external() bool {
	return b.Storage == EntropyCoded && b.Values > 0 && b.TableWords == 0
}

// decode fills a column from the block's words. The lookup is that of the dictionary, if it needs one.
func (b *Block) decode(column rans.Column, words rans.Words, version Version, lookup *rans.Lookup) error {
	table, words := words.Cut(int(b.TableWords))
	data, literals := words.Cut(int(b.DataWords))
	switch {
	case b.Storage == EntropyCoded:
	case b.Storage == Packed && version == version10:
		packed := rans.Packed{Words: data, Len: b.Values, Width: int(b.Bits), Offset: b.First}
		if b.Bits == 0 {
			packed.Offset += data.At(0)
		}
		return packed.Unpack(column)
	case (b.Storage == plain || b.Storage == rootCompressed) && b.ValueBytes > 0:
		return (&rans.Packed{Words: data, Len: b.Values, Width: 8 * int(b.ValueBytes)}).Unpack(column)
	default:
		return corruptf("%d values have the storage %d", b.Values, b.Storage)
	}
	if !b.external() {
		own, err := b.table(table, version)
		if err != nil {
			return err
		}
		lookup = own.Lookup()
	}
	message := rans.Message{
		Data: data, Streams: int(b.Streams), LowerBound: int(b.LowerBound),
		Literals: rans.Packed{Words: literals, Len: b.Literals, Width: int(b.LiteralWidth), Offset: b.LiteralOffset},
	}
	if version == version01 {
		message.Streams, message.LowerBound = 2, rans.LowerBoundV01
		message.Literals.Width, message.Literals.Offset = 8*int(b.ValueBytes), 0
	} else if lookup.Bits() != int(b.Bits) {
		return fmt.Errorf("%w: its table has %d bits, but the data was coded with %d", ErrDictionary, lookup.Bits(), b.Bits)
	}
	return lookup.Decode(column, message)
}

func (b *Block) table(words rans.Words, version Version) (*rans.Table, error) {
	if version == version10 {
		return rans.ParseTable(words, int(b.Bits), b.First, b.Last)
	}
	counts, err := rans.ParseCounts(words, binary.BigEndian, b.First)
	if err != nil {
		return nil, err
	}
	return counts.ScaleV01(int(b.Bits))
}

// describe returns the description of a block that was coded from a column.
func describe(coded *rans.Block, column *blockColumn) Block {
	b := Block{
		Storage: Packed, Values: column.length, ValueBytes: uint8(column.valueBytes), Streams: 1,
		Bits: uint8(coded.Bits), First: coded.First, Last: coded.Last,
		Literals: coded.Literals.Len, LiteralOffset: coded.Literals.Offset, LiteralWidth: uint8(coded.Literals.Width),
		TableWords: uint32(coded.TableWords), LiteralWords: uint32(coded.Literals.Words.Len()),
	}
	b.DataWords = uint32(coded.Words.Len() - b.words())
	if !coded.IsPacked {
		b.Storage, b.Streams, b.LowerBound = EntropyCoded, rans.Streams, rans.LowerBoundV10
	}
	return b
}

// objects returns the block's Metadata and its Block, as O2 stores them.
func (b *Block) objects(words rans.Words) (metadata, block *rootio.Object) {
	stateBytes := 0
	if b.Storage == EntropyCoded {
		stateBytes = 8
	}
	metadata = object(members{
		"opt": b.Storage, "messageLength": b.Values, "messageWordSize": b.ValueBytes, "nStreams": b.Streams,
		"coderType": stateBytes, "streamSize": b.LowerBound, "probabilityBits": b.Bits, "min": b.First, "max": b.Last,
		"nLiterals": b.Literals, "literalsPackingOffset": b.LiteralOffset, "literalsPackingWidth": b.LiteralWidth,
		"nDictWords": b.TableWords, "nDataWords": b.DataWords, "nLiteralWords": b.LiteralWords,
	})
	block = object(members{"nDict": b.TableWords, "nData": b.DataWords, "nLiterals": b.LiteralWords, "nStored": b.words()})
	if len(words) > 0 {
		block.Members["payload"] = rootio.Raw(words)
	}
	return metadata, block
}

type members = map[string]any

func object(m members) *rootio.Object { return &rootio.Object{Members: m} }
