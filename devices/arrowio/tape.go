package arrowio

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/driftline-dpl/driftline/internal/port"
)

// tape finds the timeframes of one output in one recording.
type tape struct {
	layout *port.Layout
	// spans has the rows of each timeframe, in the order of the files.
	spans map[uint32][]span
	// mapped has the files that the latest timeframe was in.
	mapped map[*savedFile]*mappedFile
}

// span is a range of rows in a record batch.
type span struct {
	file     *savedFile
	batch    int
	from, to int64
}

// indexTape leaves out files that cannot be read to their end, and returns why.
func indexTape(output port.Output, files []savedFile, progress func()) (t *tape, problems []error) {
	t = &tape{layout: port.NewLayout(output.Schema), spans: map[uint32][]span{}}
	files = slices.SortedFunc(slices.Values(files), func(a, b savedFile) int { return cmp.Compare(a.serial, b.serial) })
	for i := range files {
		progress()
		spans, err := indexFile(&files[i])
		if err != nil {
			problems = append(problems, err)
			continue
		}
		for number, more := range spans {
			t.spans[number] = append(t.spans[number], more...)
		}
	}
	return t, problems
}

func indexFile(saved *savedFile) (map[uint32][]span, error) {
	file, err := openFile(saved.path)
	if err != nil {
		return nil, err
	}
	defer file.close()
	spans := map[uint32][]span{}
	return spans, file.eachBatch(func(index int, batch arrow.RecordBatch) error {
		numbers := batch.Column(0).(*array.Uint32).Uint32Values()[:batch.NumRows()]
		if text, ok := batch.(arrow.RecordBatchWithMetadata).Metadata().GetValue(timeframeColumn); ok {
			number, err := strconv.ParseUint(text, 10, 32)
			if err != nil || len(numbers) > 0 && numbers[0] != uint32(number) {
				return errors.New("the file is damaged: the batch's metadata and its column tf disagree")
			}
			spans[uint32(number)] = append(spans[uint32(number)], span{saved, index, 0, batch.NumRows()})
			return nil
		}
		for from, to := 0, 0; from < len(numbers); from = to { // another program has rewritten the file
			for to < len(numbers) && numbers[to] == numbers[from] {
				to++
			}
			spans[numbers[from]] = append(spans[numbers[from]], span{saved, index, int64(from), int64(to)})
		}
		return nil
	})
}

// missingFiles finds gaps in the numbers of an output's files.
func missingFiles(files []savedFile) (problems []error) {
	previous := 0
	for _, file := range slices.SortedFunc(slices.Values(files), func(a, b savedFile) int { return cmp.Compare(a.serial, b.serial) }) {
		if file.serial > previous+1 {
			problems = append(problems, fmt.Errorf("%s: the file before it, number %d, is missing", file.path, file.serial-1))
		}
		previous = file.serial
	}
	return problems
}

func (t *tape) has(number uint32) bool { return len(t.spans[number]) > 0 }

// paths names the files that hold a timeframe.
func (t *tape) paths(number uint32) string {
	var paths []string
	for _, s := range t.spans[number] {
		paths = append(paths, s.file.path)
	}
	return strings.Join(slices.Compact(paths), ", ")
}

// find returns views of a timeframe's rows, which are valid until the next call.
func (t *tape) find(number uint32) (pieces port.Pieces, lengths []int, err error) {
	spans := t.spans[number]
	if err := t.mapOnly(spans); err != nil {
		return nil, nil, err
	}
	pieces = make(port.Pieces, spans[0].file.parts)
	err = guard(t.paths(number), func() error {
		for _, s := range spans {
			batch, err := t.mapped[s.file].RecordBatchAt(s.batch)
			if err != nil {
				return err
			}
			rows := array.NewRecordBatch(s.file.schema, batch.Columns()[1:], batch.NumRows()).NewSlice(s.from, s.to)
			pieces[s.file.part-1] = append(pieces[s.file.part-1], rows)
		}
		if part := slices.IndexFunc(pieces, func(p []arrow.RecordBatch) bool { return len(p) == 0 }); part >= 0 {
			return fmt.Errorf("no file has its table %q", port.PartName(t.layout.Schema.Arrow()[part]))
		}
		lengths, err = t.layout.Measure(pieces)
		return err
	})
	return pieces, lengths, err
}

// mapOnly opens the files of the spans, and closes all others.
func (t *tape) mapOnly(spans []span) (err error) {
	before := t.mapped
	t.mapped = map[*savedFile]*mappedFile{}
	for _, s := range spans {
		file := cmp.Or(t.mapped[s.file], before[s.file])
		if file == nil {
			if file, err = openFile(s.file.path); err != nil {
				break
			}
		}
		t.mapped[s.file] = file
		delete(before, s.file)
	}
	for _, file := range before {
		file.close()
	}
	return err
}

func (t *tape) close() { _ = t.mapOnly(nil) }
