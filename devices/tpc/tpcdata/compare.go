package tpcdata

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"unsafe"
)

// Difference describes the first row in which two tables differ, or returns nil if they are equal.
func Difference[T Clusters | Digits](got, want *T) error {
	a, b := reflect.ValueOf(got).Elem(), reflect.ValueOf(want).Elem()
	gotRows, wantRows := a.Field(0).Len(), b.Field(0).Len()
	first := min(gotRows, wantRows)
	for i := range a.NumField() {
		if x, y := a.Field(i).Slice(0, first), b.Field(i).Slice(0, first); !bytes.Equal(bytesOf(x), bytesOf(y)) {
			first = 0
			for x.Index(first).Equal(y.Index(first)) {
				first++
			}
		}
	}
	if first == max(gotRows, wantRows) {
		return nil
	}
	return fmt.Errorf("%s %d is %s, but should be %s (there are %d, and should be %d)",
		strings.TrimSuffix(strings.ToLower(a.Type().Name()), "s"), first, describe(a, first), describe(b, first), gotRows, wantRows)
}

// Clear zeroes every value of a table.
func Clear[T Clusters | Digits](table *T) {
	for _, column := range reflect.ValueOf(table).Elem().Fields() {
		column.Clear()
	}
}

func bytesOf(column reflect.Value) []byte {
	return unsafe.Slice((*byte)(column.UnsafePointer()), column.Len()*int(column.Type().Elem().Size()))
}

func describe(table reflect.Value, row int) string {
	var values []string
	for field, column := range table.Fields() {
		if row >= column.Len() {
			return "absent"
		}
		values = append(values, fmt.Sprint(field.Tag.Get("arrow"), " ", column.Index(row)))
	}
	return "{" + strings.Join(values, ", ") + "}"
}
