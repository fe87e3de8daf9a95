package port

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"pgregory.net/rapid"
)

func TestParseDescriptor(t *testing.T) {
	for text, want := range map[string]Descriptor{
		"TPC/CLUSTERS/0\r\n": "TPC/CLUSTERS", "TPC/RAW/0xDEADBEEF": "TPC/RAW/3735928559", "TPC/RAW/010": "TPC/RAW/8",
		"TPC/*/*": "TPC/*", "TPC/*/0": "TPC/*/0", "*/RAW/*": "*/RAW/*",
		"": "", "TPC": "", "TPCXY/A": "", "A/SEVENTEEN_LETTERS": "", "A/B/4294967296": "", "A/B/x": "", "A/B*": "", "A/B/1/2": "",
	} {
		if got, err := ParseDescriptor(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}

func TestMatches(t *testing.T) {
	outputs := []Descriptor{"TPC/A", "TPC/A/1", "TPC/B", "ITS/A"}
	for input, want := range map[Descriptor][]Descriptor{
		"TPC/A": {"TPC/A"}, "TPC/A/*": outputs[:2], "TPC/*": outputs[:3], "*/*": outputs, "*/A": {"TPC/A", "ITS/A"}, "TPC/*/1": {"TPC/A/1"}, "tpc/a": {},
	} {
		if got := slices.DeleteFunc(slices.Clone(outputs), func(output Descriptor) bool { return !input.Matches(output) }); !slices.Equal(got, want) {
			t.Errorf("%s matches %q", input, got)
		}
	}
}

func FuzzParseDescriptor(f *testing.F) {
	f.Add("TPC/CLUSTERS/0x10")
	f.Add("*/*")
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := ParseDescriptor(text); err == nil {
			if again, _ := ParseDescriptor(string(parsed)); again != parsed || !parsed.Matches(parsed) {
				t.Errorf("%q gives %q, and that gives %q", text, parsed, again)
			}
		}
	})
}

func TestSizes(t *testing.T) {
	layout := NewLayout(&Schema{Tables: []Table{{Columns: []Column{{Name: "a", Kind: "uint16", Width: 3}, {Name: "b", Kind: "float32", List: true}}}}})
	if got, err := layout.Sizes([]int{1 << 32, 5}); err != nil || !slices.Equal(got, []int64{6 << 32, 8<<32 + 8, 20}) {
		t.Errorf("got %d, %v", got, err)
	}
	for _, lengths := range [][]int{{1}, {-1, 0}, {0, math.MaxInt}} {
		if got, err := layout.Sizes(lengths); err == nil {
			t.Errorf("%d gives %d", lengths, got)
		}
	}
}

var columns = rapid.Custom(func(t *rapid.T) Column {
	return Column{
		Name: rapid.StringMatching("[a-z]{1,3}").Draw(t, "name"), Kind: rapid.SampledFrom([]Kind{"int8", "uint16", "float32", "int64"}).Draw(t, "kind"),
		Width: rapid.IntRange(0, 2).Draw(t, "width"), List: rapid.Bool().Draw(t, "list"), Unit: rapid.SampledFrom([]string{"", "cm"}).Draw(t, "unit"),
	}
})

func drawData(t *rapid.T) *Data {
	schema := &Schema{Scalars: []Column{{Name: "n", Kind: "int16", Scale: "2"}, {Name: "s", Kind: "string"}}}
	for _, name := range []string{"", "more", "most"}[rapid.IntRange(0, 3).Draw(t, "first table"):] {
		schema.Tables = append(schema.Tables, Table{Name: name, Columns: rapid.SliceOfN(columns, 1, 3).Draw(t, "columns")})
	}
	d := &Data{Layout: NewLayout(schema), Scalars: []Scalar{{Bits: uint64(rapid.Int16().Draw(t, "n"))}, {Text: rapid.String().Draw(t, "s")}}}
	d.Lengths = rapid.SliceOfN(rapid.IntRange(0, 6), d.Layout.Lengths, d.Layout.Lengths).Draw(t, "lengths")
	for i, buffer := range d.Buffers {
		if !buffer.Offsets {
			d.Bytes = append(d.Bytes, rapid.SliceOfN(rapid.Byte(), buffer.Bytes(d.Lengths), buffer.Bytes(d.Lengths)).Draw(t, "bytes"))
			continue
		}
		offsets := []int64{0}
		for range d.Lengths[buffer.Length] {
			offsets = append(offsets, offsets[len(offsets)-1]+rapid.Int64Range(0, 3).Draw(t, "values"))
		}
		d.Bytes, d.Lengths[d.Buffers[i+1].Length] = append(d.Bytes, arrow.Int64Traits.CastToBytes(offsets)), int(offsets[len(offsets)-1])
	}
	return d
}

func TestArrowRoundTripInPieces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawData(t)
		if schema, err := SchemaFromArrow(want.Schema.Arrow()); err != nil || !reflect.DeepEqual(schema, want.Schema) {
			t.Fatalf("the schema came back as %+v, %v", schema, err)
		}
		var pieces Pieces
		for part, batch := range want.RecordBatches() {
			pieces = append(pieces, []arrow.RecordBatch{batch})
			if cut := rapid.Int64Range(0, batch.NumRows()).Draw(t, "cut"); part < len(want.Schema.Tables) {
				pieces[part] = []arrow.RecordBatch{batch.NewSlice(0, cut), batch.NewSlice(cut, batch.NumRows())}
			}
		}
		lengths, err := want.Measure(pieces)
		if err != nil || !slices.Equal(lengths, want.Lengths) {
			t.Fatalf("measured %d, %v", lengths, err)
		}
		got := &Data{Layout: want.Layout, Lengths: lengths}
		for _, buffer := range got.Buffers {
			got.Bytes = append(got.Bytes, slices.Repeat([]byte{0xA5}, buffer.Bytes(lengths)))
		}
		if err := got.Fill(pieces); err != nil || !slices.EqualFunc(got.Bytes, want.Bytes, slices.Equal) || !slices.Equal(got.Scalars, want.Scalars) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

var oneColumn = NewLayout(&Schema{Tables: []Table{{Columns: []Column{{Name: "n", Kind: "uint8"}}}}})

func TestRecordBatchesShareTheBuffers(t *testing.T) {
	data := &Data{Layout: oneColumn, Lengths: []int{2}, Bytes: [][]byte{{1, 2}}}
	if values := data.RecordBatches()[0].Column(0).(*array.Uint8).Uint8Values(); &values[0] != &data.Bytes[0][0] {
		t.Error("the column was copied")
	}
}

func TestWhatPortsCannotCarryIsRefused(t *testing.T) {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, oneColumn.Schema.Arrow()[0], strings.NewReader(`[{"n": 1}]`))
	if err != nil {
		t.Fatal(err)
	}
	withNull := array.NewRecordBatch(batch.Schema(), []arrow.Array{array.MakeArrayOfNull(memory.DefaultAllocator, arrow.PrimitiveTypes.Uint8, 1)}, 1)
	if _, err := oneColumn.Measure(Pieces{{batch, withNull}}); err == nil || !strings.Contains(err.Error(), "column n: it has nulls") {
		t.Errorf("got %v", err)
	}
	texts := arrow.NewSchema([]arrow.Field{{Name: "words", Type: arrow.BinaryTypes.String}}, nil)
	if _, err := SchemaFromArrow([]*arrow.Schema{texts}); err == nil || !strings.Contains(err.Error(), "column words") {
		t.Errorf("got %v", err)
	}
}
