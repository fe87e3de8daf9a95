package benchmark

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/batches"
	"github.com/driftline-dpl/driftline/outfile"
)

// eachField visits the columns and scalars of two tables of one type, nested ones too.
func eachField(a, b reflect.Value, prefix string, visit func(name string, a, b reflect.Value)) {
	for i := range a.NumField() {
		if name := prefix + a.Type().Field(i).Name; a.Field(i).Kind() == reflect.Struct {
			eachField(a.Field(i), b.Field(i), name+".", visit)
		} else {
			visit(name, a.Field(i), b.Field(i))
		}
	}
}

func fieldsOf[T any](a, b *T, visit func(name string, a, b reflect.Value)) {
	eachField(reflect.ValueOf(a).Elem(), reflect.ValueOf(b).Elem(), "", visit)
}

func bytesOf(column reflect.Value) []byte {
	return unsafe.Slice((*byte)(column.UnsafePointer()), column.Len()*int(column.Type().Elem().Size()))
}

// like returns a zeroed table whose columns are as long as another's.
func like[T any](table *T) *T {
	made := new(T)
	fieldsOf(made, table, func(_ string, to, from reflect.Value) {
		if from.Kind() == reflect.Slice {
			to.Set(reflect.MakeSlice(from.Type(), from.Len(), from.Len()))
		}
	})
	return made
}

// spoil zeroes a table, so that a run that writes nothing cannot pass.
func spoil[T any](table *T) {
	fieldsOf(table, table, func(_ string, field, _ reflect.Value) {
		if field.Kind() == reflect.Slice {
			field.Clear()
		} else {
			field.SetZero()
		}
	})
}

// difference names the first field in which two tables do not have the same bits.
func difference[T any](got, want *T) (err error) {
	fieldsOf(got, want, func(name string, got, want reflect.Value) {
		switch {
		case err != nil:
		case got.Kind() != reflect.Slice:
			if !got.Equal(want) {
				err = fmt.Errorf("%s is %v, but should be %v", name, got, want)
			}
		case got.Len() != want.Len():
			err = fmt.Errorf("%s has %d rows, but should have %d", name, got.Len(), want.Len())
		case !bytes.Equal(bytesOf(got), bytesOf(want)):
			row := 0
			for bytes.Equal(bytesOf(got.Slice(row, row+1)), bytesOf(want.Slice(row, row+1))) {
				row++
			}
			err = fmt.Errorf("%s of row %d is %v, but should be %v", name, row, got.Index(row), want.Index(row))
		}
	})
	return err
}

func checkAndSpoil[T any](got, want *T) error {
	defer spoil(got)
	return difference(got, want)
}

// decodeEntry fills columns that should have the entry's size.
func decodeEntry(file *ctf.File, number int64, into *tpcdata.Compressed, threads int) error {
	file.Threads, file.MemoryLimit = threads, max(file.MemoryLimit, ctf.ColumnBytes(into.Size()))
	entry, err := file.Entry(number)
	if err != nil {
		return err
	} else if entry.Size != into.Size() {
		return fmt.Errorf("the CTF's tables have the lengths %v, but should have %v", entry.Size, into.Size())
	}
	return file.Decode(entry, into)
}

// checkCTFs returns an error unless a folder's CTFs have the columns that many times.
func checkCTFs(dir string, want *tpcdata.Compressed, times int) error {
	paths, err := outfile.Folder{Dir: dir}.Glob("*.root")
	if err != nil {
		return err
	}
	got, entries := like(want), 0
	for _, path := range paths {
		file, err := ctf.Open(path)
		if err != nil {
			return err
		}
		for number := int64(0); number < file.Entries() && err == nil; number++ {
			entries++
			err = cmp.Or(decodeEntry(file, number, got, cores()), checkAndSpoil(got, want))
		}
		if err := errors.Join(err, file.Damage(), file.Close()); err != nil {
			return fmt.Errorf("timeframe %d: %w", entries, err)
		}
	}
	if entries != times {
		return fmt.Errorf("the CTFs have %d timeframes, but should have %d", entries, times)
	}
	return nil
}

// checkFiles returns an error unless a folder's Arrow files have the columns of a table that many times.
func checkFiles[T any](dir, pattern string, want *T, times int) (err error) {
	paths, err := outfile.Folder{Dir: dir}.Glob(pattern)
	if err != nil {
		return err
	}
	table := reflect.ValueOf(want).Elem()
	rows, seen := table.Field(0).Len(), 0
	readErr := batches.Each(paths, func(column batches.Columns) {
		numbers := column("tf").(*array.Uint32).Values()
		if err != nil || seen >= rows*times {
			seen += len(numbers)
			return
		}
		timeframe, first := seen/rows+1, seen%rows
		seen += len(numbers)
		if end := first + len(numbers); end > rows || numbers[0] != uint32(timeframe) || numbers[len(numbers)-1] != uint32(timeframe) {
			err = fmt.Errorf("timeframe %d of %s does not have %d rows", timeframe, pattern, rows)
			return
		}
		for field, values := range table.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("arrow"), ",")
			if kind := values.Kind(); (kind == reflect.Slice || kind == reflect.Struct) && !holds(column(name), values, first) {
				err = fmt.Errorf("column %s of timeframe %d in %s differs, in rows %d to %d", name, timeframe, pattern, first, first+len(numbers)-1)
			}
		}
	})
	if err = errors.Join(err, readErr); err == nil && seen != rows*times {
		err = fmt.Errorf("%s have %d rows, but should have %d", pattern, seen, rows*times)
	}
	return err
}

// holds reports whether a stored column equals the rows of a table's column from first on.
func holds(stored arrow.Array, column reflect.Value, first int) bool {
	end := first + stored.Len()
	lists, nested := stored.(array.ListLike)
	if !nested {
		return bytes.Equal(rawValues(stored, 0, int64(stored.Len())), bytesOf(column.Slice(first, end)))
	}
	for row := first; row < end; row++ {
		var want reflect.Value
		if list, varies := column.Interface().(tpcdata.ClusterList); varies {
			want = reflect.ValueOf(list.Row(row))
		} else {
			want = column.Slice(row, row+1)
		}
		if from, to := lists.ValueOffsets(row - first); !bytes.Equal(rawValues(lists.ListValues(), from, to), bytesOf(want)) {
			return false
		}
	}
	return true
}

func rawValues(values arrow.Array, from, to int64) []byte {
	if from == to {
		return nil
	}
	width := int64(values.DataType().(arrow.FixedWidthDataType).Bytes())
	return values.Data().Buffers()[1].Bytes()[from*width : to*width]
}
