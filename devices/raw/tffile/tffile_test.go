package tffile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

func marshal(tb rapid.TB, counter uint32, payloads ...string) []byte {
	tf := Timeframe{Meta: Meta{Created: time.UnixMilli(1000)}, Identity: Identity{Run: 7, Counter: counter, FirstOrbit: 32}}
	for i, payload := range payloads {
		tf.Blocks = append(tf.Blocks, Block{Header{Link: Link{"TPC", RawData, uint32(i / 2)}}, []byte(payload)})
	}
	file, err := tf.Marshal()
	if err != nil {
		tb.Fatal(err)
	}
	return file
}

// walk lists a file's payloads and errors, going on for as long as the reader allows.
func walk(src io.Reader) (events []string) {
	r, err := NewReader(src)
	if err != nil {
		return []string{err.Error()}
	}
	defer r.Close() //nolint:errcheck // only read
	for {
		_, err := r.NextTimeframe()
		if errors.Is(err, io.EOF) {
			return events
		}
		if err != nil {
			events = append(events, err.Error())
			continue
		}
		for {
			var payload []byte
			if _, err = r.NextBlock(); err == nil {
				payload, err = io.ReadAll(r)
			}
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				payload = []byte(err.Error())
			}
			events = append(events, string(payload))
		}
	}
}

func pipe(data []byte) io.Reader { return bytes.NewBuffer(data) }

func TestO2sFileIsWrittenAgainAlike(t *testing.T) {
	timeframes, err := ReadFile(refdata.Path(t, "tpc/three.tf.zst"))
	if err != nil || len(timeframes) != 3 {
		t.Fatalf("%d timeframes, %v", len(timeframes), err)
	}
	original := refdata.Read(t, "tpc/three.tf.zst")
	for i, tf := range timeframes {
		if want := (Identity{300000, uint32(i + 1), uint32(1024 + 32*i)}); tf.Identity != want || tf.Created.UnixMilli()/1e4 != 154630080 {
			t.Errorf("timeframe %d is %+v of %v", i+1, tf.Identity, tf.Created)
		}
		want := original[tf.Offset:][:tf.Size]
		padding := []int64{92, 120 + 92}
		for at := int64(216); at < tf.Blocks[0].Offset-tf.Offset-headerSize; at += indexEntrySize {
			padding = append(padding, at+28)
		}
		for _, block := range tf.Blocks {
			padding = append(padding, block.Offset-tf.Offset-4)
		}
		for _, at := range padding {
			clear(want[at:][:4])
		}
		if got, err := tf.Marshal(); err != nil || !bytes.Equal(got, want) {
			t.Errorf("timeframe %d is written differently (%v)", i+1, err)
		}
	}
}

func TestEveryCutKeepsTheWholeTimeframes(t *testing.T) {
	first := marshal(t, 1, "a", "bb")
	file := slices.Concat(first, marshal(t, 2, "ccc", ""))
	for size := 1; size < len(file); size++ {
		for _, src := range []io.Reader{bytes.NewReader(file[:size]), pipe(file[:size])} {
			r, err := NewReader(src)
			if err != nil {
				t.Fatal(err)
			}
			timeframes, err := r.ReadAll()
			named := errors.Is(err, ErrCutOff) && strings.Contains(err.Error(), fmt.Sprint("at byte ", size))
			if len(timeframes) != min(1, size/len(first)) || named == (size == len(first)) {
				t.Fatalf("cut at %d, %T: %d timeframes, %v", size, src, len(timeframes), err)
			}
		}
	}
}

func TestDamageIsNamedAndSkipped(t *testing.T) {
	const block = 264 // the first data block of a timeframe with one link
	for _, c := range []struct {
		at    int
		patch string
		want  []string
	}{
		{block, "X", []string{"timeframe 1 is corrupt at byte 264: there is no O2 header; skipped 97 bytes", "b", "c"}},
		{block + atVersion, "\x04", []string{"timeframe 1 is corrupt at byte 264: a header has version 4, and only 1 to 3 are known; skipped 97 bytes", "b", "c"}},
		{block + atHeaderSize, "\x50", []string{"timeframe 1 is corrupt at byte 264: a header claims 80 bytes; skipped 97 bytes", "b", "c"}},
		{block + atPayloadSize + 4, "\x01", []string{"timeframe 1 is corrupt at byte 264: a block of 4294967297 bytes overruns it; skipped 97 bytes", "b", "c"}},
		{headerSize + 8, "\x01\x00", []string{"timeframe 1 is corrupt at byte 0: it claims 1 bytes; skipped 458 bytes", "c"}},
		{0, "\x00", []string{"timeframe 1 is corrupt at byte 0: there is no O2 header; skipped 458 bytes", "c"}},
	} {
		file := slices.Concat(marshal(t, 1, "a", "b"), marshal(t, 2, "c"))
		copy(file[c.at:], c.patch)
		for _, src := range []io.Reader{bytes.NewReader(file), pipe(file)} {
			if diff := cmp.Diff(c.want, walk(src)); diff != "" {
				t.Errorf("%T: %s", src, diff)
			}
		}
	}
}

func TestOverstatedSizeDoesNotHideLaterTimeframes(t *testing.T) {
	file := slices.Concat(marshal(t, 1, "a", "b"), marshal(t, 2, "c"))
	file[headerSize+8+2]++
	for _, src := range []io.Reader{bytes.NewReader(file), pipe(file)} {
		events := walk(src)
		if last := len(events) - 1; events[last] != "c" || !strings.Contains(events[last-1], "another starts at byte 458") {
			t.Errorf("%T: %q", src, events)
		}
	}
}

func TestUnusableFiles(t *testing.T) {
	if _, err := NewReader(pipe(nil)); !errors.Is(err, ErrEmpty) {
		t.Errorf("empty: %v", err)
	}
	if _, err := NewReader(pipe([]byte("root\x00 O2O2"))); !errors.Is(err, ErrForeign) || !strings.Contains(err.Error(), "a ROOT file") {
		t.Errorf("ROOT: %v", err)
	}
	if _, err := Open(filepath.Join(t.TempDir(), "no.tf")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing: %v", err)
	}
	if _, err := Open(refdata.Path(t, "raw/its-pages.raw.zst")); !errors.Is(err, ErrForeign) || !strings.Contains(err.Error(), "bare readout pages") {
		t.Errorf("foreign: %v", err)
	}
}

func TestDamagedCompression(t *testing.T) {
	packed := zstd.EncodeTo(nil, marshal(t, 1, strings.Repeat("pages", 1e5)))
	if events := walk(pipe(packed[:len(packed)-6])); !strings.Contains(events[len(events)-1], "timeframe 1 is cut off") {
		t.Errorf("cut: %.200q", events)
	}
	const gibibyteWindow = "\x28\xB5\x2F\xFD\x00\xA0\x09\x00\x00O"
	if events := walk(pipe([]byte(gibibyteWindow))); !strings.Contains(events[0], "the limit is 128 MiB") {
		t.Errorf("long window: %q", events)
	}
	packed[len(packed)-1]++
	if events := walk(pipe(packed)); !strings.Contains(events[len(events)-1], "timeframe 1 is unreadable") {
		t.Errorf("wrong checksum: %.200q", events)
	}
}

// stack encodes a block in an old header version, with further headers chained to it.
func stack(h Header, version, chained int, payload []byte) []byte {
	h.Size = int64(len(payload))
	raw := h.appendTo(nil)[:sizeOfVersion[version]]
	raw[atHeaderSize], raw[atVersion] = byte(len(raw)), byte(version)
	for last := 0; chained > 0; chained-- {
		raw[last+atFlags], last = flagChained, len(raw)
		raw = append(raw, "O2O2\x38\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00DataFlow"...)
		raw = append(raw, make([]byte, 32)...)
	}
	return append(raw, payload...)
}

func TestVersionsStacksAndSkipping(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		version, chained := rapid.IntRange(1, 3).Draw(t, "version"), rapid.IntRange(0, maxStack-1).Draw(t, "chained")
		sizes := rapid.SliceOfN(rapid.IntRange(0, 3*bufferSize), 0, 5).Draw(t, "sizes")
		link := Link{"ITS", "SIXTEEN_LETTERS_", 9}
		var body []byte
		for i, size := range sizes {
			body = append(body, stack(Header{Link: link, Identity: Identity{1, 2, 3}}, version, chained, bytes.Repeat([]byte{byte(i)}, size))...)
		}
		file := stack(Header{Link: Link{Description: metaDescription}}, version, chained, make([]byte, metaSize))
		le.PutUint64(file[len(file)-16:], uint64(len(file)+len(body)))
		file = slices.Concat(file, body, file, body)
		r, err := NewReader([]io.Reader{bytes.NewReader(file), pipe(file), pipe(zstd.EncodeTo(nil, file))}[rapid.IntRange(0, 2).Draw(t, "source")])
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close() //nolint:errcheck // only read
		for range 2 {
			if _, err := r.NextTimeframe(); err != nil {
				t.Fatal(err)
			}
			for i, size := range sizes[:rapid.IntRange(0, len(sizes)).Draw(t, "blocks")] {
				h, err := r.NextBlock()
				if want := [...]Identity{2: {0, 0, 3}, 3: {1, 2, 3}}[version]; err != nil || h.Link != link || h.Identity != want || h.Size != int64(size) {
					t.Fatalf("%+v, %v", h, err)
				}
				got := make([]byte, rapid.IntRange(0, size).Draw(t, "bytes"))
				if _, err := io.ReadFull(r, got); err != nil || bytes.Count(got, []byte{byte(i)}) != len(got) || !bytes.HasPrefix(file[h.Offset:], got) {
					t.Fatalf("wrong payload (%v)", err)
				}
			}
		}
		if _, err := r.NextTimeframe(); !errors.Is(err, io.EOF) {
			t.Fatalf("at the end: %v", err)
		}
	})
}

func TestWriterRefusesWhatWouldNotBeRead(t *testing.T) {
	w := NewWriter(new(memoryFile))
	w.Begin(Identity{}, time.Time{}, 2)
	link := Link{"TPC", RawData, 1}
	if w.WriteLink(link, nil) != nil || w.WriteLink(link, nil) == nil || w.WriteLink(Link{"TPC12", RawData, 2}) == nil || w.End() == nil {
		t.Error("a repeated link, a long origin and a missing link must each be refused")
	}
}

func FuzzReader(f *testing.F) {
	file := slices.Concat(marshal(f, 1, "a", "bb", ""), marshal(f, 2))
	f.Add(file)
	f.Add(zstd.EncodeTo(nil, file))
	f.Fuzz(func(t *testing.T, file []byte) {
		seeking, piped := walk(bytes.NewReader(file)), walk(pipe(file))
		cut := func(event string) bool {
			return strings.Contains(event, "is cut off") || strings.Contains(event, "claims to end")
		}
		if !slices.ContainsFunc(seeking, cut) && !slices.Equal(seeking, piped) {
			t.Fatalf("a file gives %q and a pipe %q", seeking, piped)
		}
	})
}

// BenchmarkRead reads a cached file into memory that is reused, with blocks of pp and Pb-Pb sizes.
func BenchmarkRead(b *testing.B) {
	for _, size := range []int{1 << 10, 96 << 10} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			file, path := marshal(b, 1, slices.Repeat([]string{strings.Repeat("p", size)}, 1440)...), filepath.Join(b.TempDir(), "run.tf")
			if err := os.WriteFile(path, file, 0o666); err != nil {
				b.Fatal(err)
			}
			b.SetBytes(int64(len(file)))
			for b.Loop() {
				r, err := Open(path)
				if err != nil {
					b.Fatal(err)
				}
				_, err = r.NextTimeframe()
				for at, n := 0, 0; err == nil; at += n {
					if _, err = r.NextBlock(); err == nil {
						n, err = r.Read(file[at:])
					}
				}
				if !errors.Is(err, io.EOF) || r.Close() != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
