package arrowio

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/driftline-dpl/driftline/dpl"
)

// timeframe is a row of an output folder's table of timeframes.
type timeframe struct {
	number        uint32
	identity      dpl.Identity
	status, cause string
	triggers      []dpl.Trigger
}

// columnFinder looks up columns by name, and remembers the first that is missing.
type columnFinder struct{ err error }

func findColumn[T arrow.Array](finder *columnFinder, table *array.Struct, name string) (column T) {
	index, ok := table.DataType().(*arrow.StructType).FieldIdx(name)
	if ok {
		column, ok = table.Field(index).(T)
	}
	if !ok && finder.err == nil {
		finder.err = fmt.Errorf("it is no table of timeframes: the column %s is missing or has another type", name)
	}
	return column
}

func readTimeframes(file *mappedFile) (rows []timeframe, err error) {
	err = file.eachBatch(func(_ int, batch arrow.RecordBatch) error {
		table, finder := array.RecordToStructArray(batch), &columnFinder{}
		numbers := func(name string) *array.Uint32 { return findColumn[*array.Uint32](finder, table, name) }
		texts := func(name string) *array.String { return findColumn[*array.String](finder, table, name) }
		var (
			number, run, counter, firstOrbit = numbers(timeframeColumn), numbers("run"), numbers("counter"), numbers("first_orbit")
			source, status, cause            = texts("source"), texts("status"), texts("cause")
			created                          = findColumn[*array.Timestamp](finder, table, "created")
			lists                            = findColumn[*array.List](finder, table, "triggers")
		)
		if finder.err != nil {
			return finder.err
		}
		triggers, err := readTriggers(lists.ListValues())
		if err != nil {
			return err
		}
		for i := range table.Len() {
			from, to := lists.ValueOffsets(i)
			rows = append(rows, timeframe{
				number: number.Value(i), status: strings.Clone(status.Value(i)), cause: strings.Clone(cause.Value(i)), triggers: triggers[from:to],
				identity: dpl.Identity{
					Run: run.Value(i), Counter: counter.Value(i), FirstOrbit: firstOrbit.Value(i),
					CreatedMs: uint64(created.Value(i)), Source: strings.Clone(source.Value(i)),
				},
			})
		}
		return nil
	})
	return rows, err
}

func readTriggers(values arrow.Array) (triggers []dpl.Trigger, err error) {
	table, ok := values.(*array.Struct)
	if !ok {
		return nil, fmt.Errorf("it is no table of timeframes: its triggers are of type %s", values.DataType())
	}
	finder := &columnFinder{}
	orbit := findColumn[*array.Uint32](finder, table, "orbit")
	crossing := findColumn[*array.Uint16](finder, table, "bunch_crossing")
	kind := findColumn[*array.Uint8](finder, table, "type")
	for i := 0; i < table.Len() && finder.err == nil; i++ {
		triggers = append(triggers, dpl.Trigger{Orbit: orbit.Value(i), BunchCrossing: crossing.Value(i), Type: kind.Value(i)})
	}
	return triggers, finder.err
}
