package rootio

import (
	"encoding/binary"
	"fmt"
	"reflect"
)

// numberTypes gives the code of each C++ number type, by ROOT's spelling.
var numberTypes = map[string]Type{
	"char": Int8, "short": Int16, "int": Int32, "long": Long, "Long64_t": Int64,
	"unsigned char": Uint8, "unsigned short": Uint16, "unsigned int": Uint32, "unsigned long": ULong, "ULong64_t": Uint64,
	"float": Float32, "double": Float64, "bool": Bool,
}

var goTypes = map[Type]reflect.Type{
	Int8: reflect.TypeFor[int8](), Uint8: reflect.TypeFor[uint8](), Bool: reflect.TypeFor[bool](),
	Int16: reflect.TypeFor[int16](), Uint16: reflect.TypeFor[uint16](),
	Int32: reflect.TypeFor[int32](), Counter: reflect.TypeFor[int32](),
	Uint32: reflect.TypeFor[uint32](), Bits: reflect.TypeFor[uint32](),
	Long: reflect.TypeFor[int64](), Int64: reflect.TypeFor[int64](),
	ULong: reflect.TypeFor[uint64](), Uint64: reflect.TypeFor[uint64](),
	Float32: reflect.TypeFor[float32](), Float64: reflect.TypeFor[float64](),
}

// numbers reads n numbers into a slice of their Go type.
func (d *decoder) numbers(code Type, n int) any {
	element, ok := goTypes[code]
	if !ok {
		d.fail(fmt.Errorf("%w: numbers of type code %d", ErrUnsupported, code))
		return nil
	}
	data := d.take(min(max(n, -1), MaxRecordBytes) * int(element.Size()))
	if d.err != nil {
		return nil
	}
	values := reflect.MakeSlice(reflect.SliceOf(element), n, n).Interface()
	if _, err := binary.Decode(data, be, values); err != nil {
		d.fail(corruptf("%v", err))
	}
	return values
}

func (d *decoder) number(code Type) any {
	switch code { // the commonest, without reflection
	case Uint8:
		return uint8(d.u8())
	case Int32:
		return int32(d.u32())
	case Int64:
		return int64(d.unsigned(8))
	case ULong:
		return d.unsigned(8)
	}
	values := d.numbers(code, 1)
	if values == nil {
		return nil
	}
	return reflect.ValueOf(values).Index(0).Interface()
}

// asInteger returns the bits of a value of any integer type.
func asInteger(value any) (int64, bool) {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return v.Int(), true
	case v.CanUint():
		return int64(v.Uint()), true
	}
	return 0, false
}
