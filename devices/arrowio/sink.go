package arrowio

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/outfile"
)

// batchBytes is the size at which record batches are cut. It keeps the column tf, which is
// filled once per value and written with each batch, in the processor's cache.
const batchBytes = 8 << 20

// sink writes the values of one output.
type sink struct {
	output port.Output
	stem   string
	run    *dpl.Run
	// files has the open file of each part, or nothing between a commit and the next value.
	files   []*arrowFile
	streams []outfile.BulkWriter
	// serial is the number of the latest files, and values counts what was written in this run.
	serial, values int
	// keys has the content of the columns that come before the value's own.
	keys [][]uint32
}

func keyColumns(cadence port.Cadence) []string {
	if cadence == port.Summary {
		return []string{timeframeColumn, summaryColumn}
	}
	return []string{timeframeColumn}
}

func checkSavable(output port.Output) error {
	parts := output.Schema.Arrow()
	if len(parts) == 0 {
		return errors.New("it has neither columns nor scalars to save")
	}
	for _, part := range parts {
		if name := port.PartName(part); name != "" && !isPlainName(name) {
			return fmt.Errorf("its table %q cannot give its name to a file", name)
		}
		if i := slices.IndexFunc(keyColumns(output.Cadence), part.HasField); i >= 0 {
			return fmt.Errorf("it has a field %s, and files need that name for a column of their own", keyColumns(output.Cadence)[i])
		}
	}
	return nil
}

func newSink(output port.Output, stem string, run *dpl.Run, direct bool) *sink {
	return &sink{
		output: output, stem: stem, run: run, keys: make([][]uint32, len(keyColumns(output.Cadence))),
		streams: slices.Repeat([]outfile.BulkWriter{{Cached: !direct}}, len(output.Schema.Arrow())),
	}
}

// base returns the path of a part's files within the output folder, without node and number.
func (s *sink) base(part *arrow.Schema) string {
	if name := port.PartName(part); name != "" {
		return s.stem + tablesSuffix + "/" + name
	}
	return s.stem
}

// start claims the names and opens the first files, so that a wrong folder refuses the run.
func (s *sink) start() error {
	folder := s.run.Output
	for _, pattern := range []string{filePattern(s.stem, folder.Node), s.stem + tablesSuffix + "/" + filePattern("*", folder.Node)} {
		if err := folder.Salvage(pattern, (*outfile.File).Discard); err != nil {
			return err
		}
		settle := folder.Claim
		if s.run.Restarted {
			settle = s.continueAfter
		}
		if err := settle(pattern); err != nil {
			return err
		}
	}
	err := s.open()
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("another writer has files named %s; give one of them another name or --output: %w", s.stem, err)
	}
	return err
}

// continueAfter takes up the numbering where a dead process of this device left it.
func (s *sink) continueAfter(pattern string) error {
	paths, err := s.run.Output.Glob(pattern)
	for _, path := range paths {
		serial, _ := strconv.Atoi(path[len(path)-len(extension)-serialDigits:][:serialDigits])
		s.serial = max(s.serial, serial)
	}
	return err
}

func (s *sink) open() error {
	s.serial++
	parts := s.output.Schema.Arrow()
	for i, part := range parts {
		metadata := part.Metadata().ToMap()
		maps.Copy(metadata, s.run.Provenance)
		maps.Copy(metadata, map[string]string{
			descriptorKey: string(s.output.Descriptor), cadenceKey: cmp.Or(string(s.output.Cadence), "timeframe"),
			partKey: strconv.Itoa(i + 1), partsKey: strconv.Itoa(len(parts)), serialKey: strconv.Itoa(s.serial),
		})
		if node := s.run.Output.Node; node != "" {
			metadata[nodeKey] = node
		}
		var fields []arrow.Field
		for _, name := range keyColumns(s.output.Cadence) {
			fields = append(fields, arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Uint32})
		}
		path := filepath.Join(s.run.Output.Dir, fileName(s.base(part), s.run.Output.Node, s.serial))
		file, err := createFile(path, arrow.NewSchema(append(fields, part.Fields()...), new(arrow.MetadataFrom(metadata))), &s.streams[i])
		if err != nil {
			return err
		}
		s.files = append(s.files, file)
	}
	return nil
}

func (s *sink) write(timeframe uint32, data *dpl.Data) error {
	if s.files == nil {
		if err := s.open(); err != nil {
			return err
		}
	}
	s.values++
	keyValues := []uint32{timeframe, uint32(s.values)}
	for i := range s.keys {
		s.keys[i] = s.keys[i][:0]
	}
	metadata := arrow.NewMetadata([]string{timeframeColumn}, []string{strconv.FormatUint(uint64(timeframe), 10)})
	for part, whole := range data.RecordBatches() {
		file, rows := s.files[part], int(whole.NumRows())
		for from, to := 0, -1; to < rows; from = to {
			to = batchEnd(whole, from, 4*len(s.keys))
			var columns []arrow.Array
			for i := range s.keys {
				s.keys[i] = extend(s.keys[i], keyValues[i], to-from)
				buffer := memory.NewBufferBytes(arrow.Uint32Traits.CastToBytes(s.keys[i][:to-from]))
				columns = append(columns, array.MakeFromData(array.NewData(arrow.PrimitiveTypes.Uint32, to-from, []*memory.Buffer{nil, buffer}, nil, 0, 0)))
			}
			columns = append(columns, whole.NewSlice(int64(from), int64(to)).Columns()...)
			if err := file.write(array.NewRecordBatchWithMetadata(file.schema, columns, int64(to-from), metadata)); err != nil {
				return err
			}
		}
	}
	return nil
}

// extend repeats a value until there are at least n.
func extend(values []uint32, value uint32, n int) []uint32 {
	values = slices.Grow(values, max(0, n-len(values)))
	if len(values) == 0 {
		values = append(values, value)
	}
	for len(values) < n {
		values = append(values, values[:min(len(values), n-len(values))]...)
	}
	return values
}

// batchEnd returns the row before which a batch that starts at from is cut. It takes at least one row.
func batchEnd(whole arrow.RecordBatch, from, keyBytes int) int {
	left := int(whole.NumRows()) - from
	return from + max(min(1, left), sort.Search(left, func(last int) bool {
		bytes := keyBytes * (last + 1)
		for _, column := range whole.Columns() {
			if list, ok := column.(*array.LargeList); ok {
				offsets := list.Offsets()
				bytes += 8*(last+1) + int(offsets[from+last+1]-offsets[from])*valueBytes(list.ListValues().DataType())
			} else {
				bytes += (last + 1) * valueBytes(column.DataType())
			}
		}
		return bytes > batchBytes
	}))
}

// valueBytes is 0 for strings, which only scalars have.
func valueBytes(dataType arrow.DataType) int {
	switch dataType := dataType.(type) {
	case *arrow.FixedSizeListType:
		return int(dataType.Len()) * valueBytes(dataType.Elem())
	case arrow.FixedWidthDataType:
		return dataType.BitWidth() / 8
	}
	return 0
}

func (s *sink) largestFile() (bytes int64) {
	for part := range s.files {
		bytes = max(bytes, s.streams[part].Size())
	}
	return bytes
}

func (s *sink) commit() error {
	for part, file := range s.files {
		if err := cmp.Or(file.encoder.Close(), s.streams[part].Finish()); err != nil {
			return err
		}
	}
	for len(s.files) > 0 {
		file := s.files[0]
		s.files = s.files[1:]
		if err := file.Commit(); err != nil {
			return err
		}
	}
	s.files = nil
	return nil
}

func (s *sink) discard() (err error) {
	for _, file := range s.files {
		err = errors.Join(err, file.Discard())
	}
	s.files = nil
	return err
}

// arrowFile is an unfinished file.
type arrowFile struct {
	*outfile.File
	schema  *arrow.Schema
	encoder *ipc.FileWriter
}

func createFile(path string, schema *arrow.Schema, stream *outfile.BulkWriter) (*arrowFile, error) {
	dir := filepath.Dir(path)
	if err := os.Mkdir(dir, 0o777); err == nil {
		if err := outfile.SyncDir(filepath.Dir(dir)); err != nil {
			return nil, err
		}
	}
	encoder, err := ipc.NewFileWriter(stream, ipc.WithSchema(schema))
	if err != nil {
		return nil, err
	}
	file, err := outfile.Create(path)
	if err != nil {
		return nil, err
	}
	stream.Reset(file)
	return &arrowFile{File: file, schema: schema, encoder: encoder}, nil
}

// write reports a failure of the disk without the layers that Arrow wraps it in.
func (f *arrowFile) write(batch arrow.RecordBatch) error {
	err := f.encoder.Write(batch)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return cause
	}
	return err
}
