package rans

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// plainly runs f without the assembly.
func plainly(f func()) {
	defer func(saved kernels) { vector = saved }(vector)
	vector = kernels{}
	f()
}

func (b *Block) decode(column Column) error {
	if b.IsPacked {
		return (&Packed{Words: b.Words, Len: column.Len(), Width: b.Bits, Offset: b.First}).Unpack(column)
	}
	tableWords, rest := b.Words.Cut(b.TableWords)
	table, err := ParseTable(tableWords, b.Bits, b.First, b.Last)
	if err != nil {
		return err
	}
	data, _ := rest.Cut(rest.Len() - b.Literals.Words.Len())
	return table.Lookup().Decode(column, Message{Data: data, Literals: b.Literals, Streams: Streams, LowerBound: LowerBoundV10})
}

// shapes make empty columns, and say how large their values may be.
var shapes = []func(n int) (Column, uint32){
	func(n int) (Column, uint32) { return Column{High: make(Uint8s, n)}, math.MaxUint8 },
	func(n int) (Column, uint32) { return Column{High: make(Uint16s, n)}, math.MaxUint16 },
	func(n int) (Column, uint32) { return Column{High: make(Uint32s, n)}, math.MaxUint32 },
	func(n int) (Column, uint32) { return Column{make(Uint8s, n), make(Uint8s, n), 7}, math.MaxUint16 },
	func(n int) (Column, uint32) { return Column{make(Uint16s, n), make(Uint16s, n), 10}, math.MaxUint32 },
}

// roundTrip codes values with and without the assembly, and decodes them both ways.
func roundTrip(t rapid.TB, e *Encoder, shape func(int) (Column, uint32), values []uint32) Block {
	t.Helper()
	column, highest := shape(len(values))
	plainly(func() { column.store(values, 0) })
	block := e.Encode(nil, column, highest)
	decode := func() {
		got, _ := shape(len(values))
		if err := block.decode(got); err != nil || !reflect.DeepEqual(got, column) {
			t.Fatalf("the values do not come back: %v", err)
		}
	}
	decode()
	plainly(func() {
		decode()
		if twin := e.Encode(nil, column, highest); !reflect.DeepEqual(twin, block) {
			t.Fatalf("the plain encoder writes another block")
		}
	})
	if !block.IsPacked && (block.Bits < minBits || block.Bits > maxBits || block.Literals.Len > 0 && block.Literals.Width == 0 ||
		uint64(block.First)+uint64(block.TableWords)-1 > uint64(highest) || block.Last > math.MaxInt32) {
		t.Fatalf("O2 refuses %+v", block)
	}
	return block
}

func generate(n int, value func(i int) uint32) []uint32 {
	values := make([]uint32, n)
	for i := range values {
		values[i] = value(i)
	}
	return values
}

func TestAnyColumnComesBack(t *testing.T) {
	var e Encoder
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		centre := rapid.SampledFrom([]uint32{0, 250, 65530, 1 << 24, symbolLimit, 1 << 31}).Draw(t, "centre")
		spread := math.Exp2(float64(rapid.IntRange(-3, 14).Draw(t, "spread")))
		outliers := rapid.SampledFrom([]float64{0, 0.001, 0.1, 1}).Draw(t, "outliers")
		n := rapid.OneOf(rapid.IntRange(1, 3*chunkLen), rapid.IntRange(30_000, 70_000)).Draw(t, "length")
		roundTrip(t, &e, shapes[rapid.IntRange(0, len(shapes)-1).Draw(t, "shape")], generate(n, func(int) uint32 {
			if random.Float64() < outliers {
				return random.Uint32()
			}
			return centre + uint32(int32(random.NormFloat64()*spread))
		}))
	})
}

func entropyBytes(values []uint32) (size float64) {
	counts := map[uint32]float64{}
	for _, value := range values {
		counts[value]++
	}
	for _, count := range counts {
		size += count * math.Log2(float64(len(values))/count) / 8
	}
	return size
}

func TestLongColumnsAreCodedNearTheirEntropy(t *testing.T) {
	const n = 1_200_000
	random := rand.New(rand.NewPCG(1, 2))
	skewed := func(scale float64) uint32 { return uint32(random.ExpFloat64() * scale) }
	sampled := func(i int) bool { return slices.Contains([]int{0, 5, 10}, i/chunkLen%samplePasses) }
	for name, value := range map[string]func(i int) uint32{
		"narrow":   func(int) uint32 { return skewed(3) },
		"wide":     func(int) uint32 { return skewed(500) << 6 },
		"drifting": func(i int) uint32 { return skewed(1 + float64(i)/10_000) },
		"unlike its sample": func(i int) uint32 {
			if sampled(i) {
				return skewed(3)
			}
			return 1000 + skewed(3)
		},
		"constant in its sample": func(i int) uint32 {
			if sampled(i) {
				return 7
			}
			return skewed(30)
		},
	} {
		values := generate(n, value)
		block := roundTrip(t, new(Encoder), shapes[2], values)
		if ratio := float64(len(block.Words)) / entropyBytes(values); ratio > 1.01 {
			t.Errorf("%s: %.4f times the entropy", name, ratio)
		}
	}
}

func TestScatteredValuesTakeBoundedMemory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var e Encoder
	block := roundTrip(t, &e, shapes[2], generate(400_000, func(i int) uint32 { return uint32(i%2) * random.Uint32N(symbolLimit) }))
	if block.IsPacked || len(e.histogram.cells) > firstPage+maxPages*pageLen {
		t.Errorf("packed %v, %d cells", block.IsPacked, len(e.histogram.cells))
	}
}

func TestChangedDataIsDetected(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	block := roundTrip(t, new(Encoder), shapes[1], generate(5000, func(int) uint32 { return uint32(random.ExpFloat64() * 9) }))
	column, _ := shapes[1](5000)
	missed, tried := 0, 0
	for at := wordBytes * block.TableWords; at < len(block.Words)-len(block.Literals.Words); at += 7 {
		block.Words[at] ^= 4
		if tried++; !errors.Is(block.decode(column), ErrCorrupt) {
			missed++ // the format has no checksum, and a slot can move to a symbol of the same frequency
		}
		block.Words[at] ^= 4
	}
	if missed > tried/20 {
		t.Errorf("%d of %d changes went unnoticed", missed, tried)
	}
	for _, n := range []int{4999, 5001, 50_000} {
		if column, _ := shapes[1](n); !errors.Is(block.decode(column), ErrCorrupt) {
			t.Errorf("%d values were decoded from 5000", n)
		}
	}
}

func TestEmptyDictionaryTableEscapesEverything(t *testing.T) {
	for bits, scale := range map[int]func(int) (*Table, error){0: Counts{}.ScaleV10, 10: Counts{}.ScaleV01} {
		table, err := scale(0)
		if err != nil || table.Bits != bits {
			t.Fatal(table, err)
		}
		states := bytes.Repeat(binary.BigEndian.AppendUint64(nil, 1<<LowerBoundV10), Streams)
		got := make(Uint8s, 32)
		literals := Packed{Words: Words{0x80, 0, 0, 0}, Len: 32, Width: 1, Offset: 5}
		err = table.Lookup().Decode(Column{High: got}, Message{Data: states, Literals: literals, Streams: Streams, LowerBound: LowerBoundV10})
		if want := append(Uint8s{6}, bytes.Repeat([]byte{5}, 31)...); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestKernelsAreGeneratedAndNeedOnlyAVX2(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kernels.s")
	if out, err := exec.Command("go", "run", "./gen", "-out", path, "-stubs", path+".go", "-pkg", "rans").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	code := func(path string) []byte {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return text[bytes.IndexByte(text, '\n'):]
	}
	if !bytes.Equal(code(path), code("kernels_amd64.s")) {
		t.Error("run go generate")
	}
	if register := regexp.MustCompile(`\b[XY](1[6-9]|[23]\d)\b`).Find(code(path)); register != nil {
		t.Errorf("%s exists only with AVX-512", register)
	}
}

func FuzzDecode(f *testing.F) {
	block := new(Encoder).Encode(nil, Column{High: Uint32s(generate(300, func(i int) uint32 { return uint32(i%5/3 + i/299<<20) }))}, math.MaxUint32)
	f.Add([]byte(block.Words), uint8(block.Bits), block.First, block.Last, uint8(block.TableWords),
		uint8(block.Literals.Words.Len()), uint8(block.Literals.Len), uint8(block.Literals.Width), uint16(300))
	f.Fuzz(func(t *testing.T, words []byte, bits uint8, first, last uint32, tableWords, literalWords, literals, width uint8, n uint16) {
		b := Block{Words: words, Bits: int(bits), First: first, Last: last, TableWords: int(tableWords), IsPacked: tableWords == 0}
		if int(tableWords)+int(literalWords) > b.Words.Len() {
			return
		}
		b.Literals = Packed{Words: words[len(words)-wordBytes*int(literalWords):], Len: int(literals), Width: int(width)}
		got, twin := make(Uint32s, n), make(Uint32s, n)
		err := b.decode(Column{High: got})
		plainly(func() {
			if twinErr := b.decode(Column{High: twin}); (err == nil) != (twinErr == nil) || !slices.Equal(got, twin) {
				t.Fatalf("the decoders disagree: %v, %v", err, twinErr)
			}
		})
	})
}

func FuzzScale(f *testing.F) {
	f.Add([]byte{0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1}, uint8(10))
	f.Fuzz(func(t *testing.T, dense []byte, bits uint8) {
		counts, err := ParseCounts(dense, binary.BigEndian, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, scale := range []func(int) (*Table, error){counts.ScaleV01, counts.ScaleV10} {
			if table, err := scale(int(bits % 22)); err == nil && table.Lookup().owners[1].frequency == 0 {
				t.Fatal("the last slot has no owner")
			}
		}
	})
}
