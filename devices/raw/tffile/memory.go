package tffile

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// Timeframe is a whole timeframe in memory, for tests and tools.
type Timeframe struct {
	Meta
	Identity // of the first block
	Blocks   []Block
}

// Block is a header with its payload.
type Block struct {
	Header
	Payload []byte
}

// ReadFile loads a file. After an error it returns the whole timeframes before it.
func ReadFile(path string) ([]Timeframe, error) {
	r, err := Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	timeframes, err := r.ReadAll()
	if err = errors.Join(err, r.Close()); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return timeframes, err
}

// ReadAll loads the remaining timeframes, up to the first error.
func (r *Reader) ReadAll() ([]Timeframe, error) {
	var timeframes []Timeframe
	for {
		meta, err := r.NextTimeframe()
		if errors.Is(err, io.EOF) {
			return timeframes, nil
		}
		if err != nil {
			return timeframes, err
		}
		tf := Timeframe{Meta: meta}
		if tf.Blocks, err = r.readBlocks(); err != nil {
			return timeframes, err
		}
		if len(tf.Blocks) > 0 {
			tf.Identity = tf.Blocks[0].Identity
		}
		timeframes = append(timeframes, tf)
	}
}

func (r *Reader) readBlocks() ([]Block, error) {
	var blocks []Block
	for {
		header, err := r.NextBlock()
		if errors.Is(err, io.EOF) {
			return blocks, nil
		}
		if err != nil {
			return nil, err
		}
		payload, err := io.ReadAll(r)
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, Block{header, payload})
	}
}

// Marshal returns the timeframe as a file. It uses the identity and creation time of the
// timeframe, and the link and payload of each block.
func (tf *Timeframe) Marshal() ([]byte, error) {
	payloads := make(map[Link][][]byte)
	var links []Link
	for _, block := range tf.Blocks {
		if payloads[block.Link] == nil {
			links = append(links, block.Link)
		}
		payloads[block.Link] = append(payloads[block.Link], block.Payload)
	}
	slices.SortFunc(links, Link.Compare)
	var file memoryFile
	w := NewWriter(&file)
	w.Begin(tf.Identity, tf.Created, len(links))
	for _, link := range links {
		if err := w.WriteLink(link, payloads[link]...); err != nil {
			return nil, err
		}
	}
	err := w.End()
	return file, err
}

type memoryFile []byte

func (m *memoryFile) WriteAt(data []byte, offset int64) (int, error) {
	*m = append(*m, make([]byte, max(0, int(offset)+len(data)-len(*m)))...)
	return copy((*m)[offset:], data), nil
}
