package tffile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"time"
)

// Writer writes timeframes a link at a time, so that none has to be held in memory.
// It goes back for each timeframe's size and index, and so needs an [io.WriterAt].
type Writer struct {
	file     io.WriterAt
	blocks   *bufio.Writer
	identity Identity
	created  time.Time
	start    int64 // of the timeframe
	indexEnd int64
	offset   int64
	links    int
	index    []byte
	previous Link
}

// NewWriter returns a writer that starts at offset 0.
func NewWriter(file io.WriterAt) *Writer {
	return &Writer{file: file, blocks: bufio.NewWriterSize(nil, 256<<10)}
}

// Size returns the number of bytes that the timeframes so far take.
func (w *Writer) Size() int64 { return w.offset }

// Begin starts a timeframe that will have this many links.
func (w *Writer) Begin(identity Identity, created time.Time, links int) {
	w.identity, w.created, w.links, w.index = identity, created, links, w.index[:0]
	w.start = w.offset
	w.indexEnd = w.start + headerSize + metaSize + headerSize + indexEntrySize*int64(links)
	w.offset = w.indexEnd
	w.blocks.Reset(io.NewOffsetWriter(w.file, w.offset))
}

// WriteLink writes a block for each payload. Links must rise by description, origin and subSpec.
func (w *Writer) WriteLink(link Link, payloads ...[]byte) error {
	if len(link.Origin) > originWidth || len(link.Description) > descriptionWidth {
		return fmt.Errorf("link %v: an origin has at most %d bytes, and a description %d", link, originWidth, descriptionWidth)
	}
	if len(w.index) > 0 && link.Compare(w.previous) <= 0 {
		return fmt.Errorf("link %v is out of order after %v", link, w.previous)
	}
	w.previous = link
	first := w.offset
	for part, payload := range payloads {
		header := Header{Link: link, Identity: w.identity, Part: uint32(part), Parts: uint32(len(payloads)), Size: int64(len(payload))}
		if _, err := w.blocks.Write(header.appendTo(w.blocks.AvailableBuffer())); err != nil {
			return err
		}
		if _, err := w.blocks.Write(payload); err != nil {
			return err
		}
		w.offset += headerSize + header.Size
	}
	var entry [indexEntrySize]byte
	copy(entry[:], link.Description)
	copy(entry[descriptionWidth:], link.Origin)
	le.PutUint32(entry[20:], uint32(len(payloads)))
	le.PutUint32(entry[24:], link.SubSpec)
	le.PutUint64(entry[32:], uint64(first-w.indexEnd))
	le.PutUint64(entry[40:], uint64(w.offset-first))
	w.index = append(w.index, entry[:]...)
	return nil
}

// End completes the timeframe.
func (w *Writer) End() error {
	if written := len(w.index) / indexEntrySize; written != w.links {
		return fmt.Errorf("the timeframe has %d links, but %d were announced", written, w.links)
	}
	var written int64
	if !w.created.IsZero() {
		written = w.created.UnixMilli()
	}
	meta := Header{Link: Link{Origin: "FLP", Description: metaDescription}, Parts: 1, Size: metaSize}
	index := Header{Link: Link{Origin: "***", Description: indexDescription}, Parts: 1, Size: int64(len(w.index))}
	head := le.AppendUint64(meta.appendTo(nil), formatVersion)
	head = le.AppendUint64(head, uint64(w.offset-w.start))
	head = le.AppendUint64(head, uint64(written))
	_, err := w.file.WriteAt(append(index.appendTo(head), w.index...), w.start)
	return errors.Join(err, w.blocks.Flush())
}
