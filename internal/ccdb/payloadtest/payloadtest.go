// Package payloadtest makes conditions for tests.
package payloadtest

import (
	"maps"
	"slices"
	"testing"

	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

// File returns a condition with a value of a C++ type.
func File(tb testing.TB, typeName string, value any, classes ...rootio.Class) []byte {
	tb.Helper()
	data, err := rootio.Marshal(payload.Key, typeName, value, classes)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

// Floats returns a condition of a class whose members are all float32.
func Floats(tb testing.TB, class string, values map[string]any) []byte {
	var members []rootio.Member
	for _, name := range slices.Sorted(maps.Keys(values)) {
		members = append(members, rootio.Number(name, "float"))
	}
	return File(tb, class, &rootio.Object{Members: values}, rootio.Describe(class, 1, 1, members...))
}

// GRPMagField returns a condition with a current in the solenoid.
func GRPMagField(tb testing.TB, amperes float32) []byte {
	class := rootio.Describe("o2::parameters::GRPMagField", 1, 1,
		rootio.Number("mL3Current", "float"), rootio.Number("mDipoleCurrent", "float"), rootio.Number("mUniformField", "bool"))
	return File(tb, class.Name, &rootio.Object{Members: map[string]any{"mL3Current": amperes}}, class)
}

// GRPECS returns a condition with the length of a timeframe, and the detectors that are read out continuously.
func GRPECS(tb testing.TB, orbits, continuous uint32) []byte {
	mask := rootio.Describe("o2::gpu::gpustd::bitset<32>", 1, 1, rootio.Number("v", "unsigned int"))
	class := rootio.Describe("o2::parameters::GRPECSObject", 1, 1,
		rootio.Number("mTimeStart", "ULong64_t"), rootio.Number("mTimeEnd", "ULong64_t"), rootio.Number("mNHBFPerTF", "unsigned int"),
		rootio.Nested("mDetsReadout", mask.Name, 4), rootio.Nested("mDetsContinuousRO", mask.Name, 4), rootio.Number("mRun", "int"))
	return File(tb, class.Name, &rootio.Object{Members: map[string]any{
		"mNHBFPerTF": orbits, "mDetsContinuousRO": &rootio.Object{Members: map[string]any{"v": continuous}},
	}}, class, mask)
}
