package transport

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/cespare/xxhash/v2"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
)

// manifest describes a piece. Its body is the Arrow buffers of its values end to end,
// without the 0 that starts the offsets of each list.
type manifest struct {
	_      struct{} `cbor:",toarray"`
	Values []value
	// Causes say what was wrong with the timeframe on the sender's node.
	Causes []string
	// Span is that of the sender's call, if it is traced.
	Span *port.TraceSpan
}

type value struct {
	_          struct{} `cbor:",toarray"`
	Descriptor dpl.Descriptor
	// Type is the fingerprint of the schema.
	Type    uint64
	Lengths []int
	Scalars []port.Scalar
}

const (
	maxManifestBytes = packetBytes
	offsetSize       = 8
)

// maxCauseBytes lets the assignment of a timeframe that is damaged on all senders fit in one NATS message.
const maxCauseBytes = 300

// summarize keeps the start of the causes. The sender's own table has them all.
func summarize(causes []string) []string {
	text := strings.Join(causes, "; ")
	if len(text) <= maxCauseBytes {
		return causes
	}
	return []string{strings.ToValidUTF8(text[:maxCauseBytes], "") + "..."}
}

func fingerprint(schema *dpl.Schema) uint64 { return xxhash.Sum64String(schema.String()) }

// body is buffers that count as one run of bytes.
type body [][]byte

func (b body) size() (bytes int64) {
	for _, buffer := range b {
		bytes += int64(len(buffer))
	}
	return bytes
}

// cut returns the bytes from an offset on, up to a size.
func (b body) cut(offset, size int64) (part body) {
	for _, buffer := range b {
		from := min(offset, int64(len(buffer)))
		to := from + min(size, int64(len(buffer))-from)
		if offset, size = offset-from, size-(to-from); to > from {
			part = append(part, buffer[from:to])
		}
	}
	return part
}

// pagesOf returns what a buffer takes in the pool.
func pagesOf(size int64) int64 {
	page := int64(os.Getpagesize())
	return (size + page - 1) / page * page
}

// pack describes values, and returns their body and the memory that they take.
func (m *manifest) pack(values []dpl.Data, fingerprints map[dpl.Descriptor]uint64) (b body, memory int64) {
	for _, data := range values {
		m.Values = append(m.Values, value{Descriptor: data.Descriptor, Type: fingerprints[data.Descriptor], Lengths: data.Lengths, Scalars: data.Scalars})
		for i, buffer := range data.Bytes {
			if memory += pagesOf(int64(len(buffer))); data.Buffers[i].Offsets {
				buffer = buffer[offsetSize:]
			}
			b = append(b, buffer)
		}
	}
	return b, memory
}

// kind is an output of the receiving device.
type kind struct {
	descriptor  dpl.Descriptor
	layout      *port.Layout
	fingerprint uint64
}

func newKind(descriptor dpl.Descriptor, schema *dpl.Schema) kind {
	return kind{descriptor, port.NewLayout(schema), fingerprint(schema)}
}

// arrival is a piece on its way into the outputs.
type arrival struct {
	*assign.Piece
	manifest
	// outputs has the index of each value's output.
	outputs []int
	// body is its place in the outputs, and lists the offsets within that.
	body  body
	lists []list
	err   error
}

// list is a piece's offsets into its values, which follow base others.
type list struct {
	offsets      []int64
	base, values int64
}

// inspect decodes a manifest, and believes nothing in it.
func inspect(piece *assign.Piece, kinds []kind) *arrival {
	a := &arrival{Piece: piece}
	if err := decoder.Unmarshal(piece.Manifest, &a.manifest); err != nil {
		return &arrival{Piece: piece, err: fmt.Errorf("its description is malformed: %w", err)}
	}
	left := piece.Bytes
	for _, v := range a.Values {
		output := slices.IndexFunc(kinds, func(k kind) bool { return k.descriptor == v.Descriptor })
		if output < 0 || slices.Contains(a.outputs, output) {
			a.err = fmt.Errorf("it has %.40q, which is not expected here", v.Descriptor)
			return a
		}
		layout := kinds[output].layout
		sizes, err := layout.Sizes(v.Lengths)
		if v.Type != kinds[output].fingerprint || err != nil || len(v.Scalars) != len(layout.Schema.Scalars) ||
			slices.ContainsFunc(v.Scalars, func(s port.Scalar) bool { return len(s.Text) > port.MaxScalarBytes }) {
			a.err = fmt.Errorf("its %s does not have the type %s", v.Descriptor, layout.Schema)
			return a
		}
		for _, size := range sizes {
			if left -= size; left < 0 {
				a.err = fmt.Errorf("it is larger than the %d bytes that were announced", piece.Bytes)
				return a
			}
		}
		a.outputs = append(a.outputs, output)
	}
	return a
}

// layOut makes outputs in which the rows of the pieces follow each other, and gives each piece
// its place. An output that no piece has is nil. Scalars are those of the first piece.
func layOut(arrivals []*arrival, kinds []kind, makeOutput func(output int, lengths []int) (*dpl.Data, error)) ([]*dpl.Data, error) {
	totals := make([][]int, len(kinds))
	for _, a := range arrivals {
		for i, output := range a.outputs {
			if totals[output] == nil {
				totals[output] = make([]int, kinds[output].layout.Lengths)
			}
			for j, length := range a.Values[i].Lengths {
				totals[output][j] += length
			}
		}
	}
	outputs := make([]*dpl.Data, len(kinds))
	for output, lengths := range totals {
		if lengths != nil {
			var err error
			if outputs[output], err = makeOutput(output, lengths); err != nil {
				return nil, err
			}
			outputs[output].Scalars = nil
			clear(lengths) // from here on, what is placed so far
		}
	}
	for _, a := range arrivals {
		a.body, a.lists = nil, nil
		for i, output := range a.outputs {
			a.place(&a.Values[i], outputs[output], totals[output])
		}
	}
	return outputs, nil
}

func (a *arrival) place(v *value, data *dpl.Data, placed []int) {
	if data.Scalars == nil {
		data.Scalars = v.Scalars
	}
	for i, buffer := range data.Buffers {
		from := buffer.Bytes(placed)
		part := data.Bytes[i][from : from+v.Lengths[buffer.Length]*buffer.ElementSize]
		if a.body = append(a.body, part); buffer.Offsets {
			values := data.Buffers[i+1].Length
			a.lists = append(a.lists, list{arrow.Int64Traits.CastFromBytes(part), int64(placed[values]), int64(v.Lengths[values])})
		}
	}
	for i, length := range v.Lengths {
		placed[i] += length
	}
}

var errOffsets = errors.New("the offsets of a list do not rise to the number of its values")

// joinLists checks the offsets that have arrived, and makes them count from the output's start.
func (a *arrival) joinLists() error {
	for _, l := range a.lists {
		var last int64
		for i, offset := range l.offsets {
			if offset < last {
				return errOffsets
			}
			last, l.offsets[i] = offset, l.base+offset
		}
		if last != l.values {
			return errOffsets
		}
	}
	return nil
}
