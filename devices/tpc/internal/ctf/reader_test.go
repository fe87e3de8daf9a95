package ctf

import (
	"bytes"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/rans"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

func referenceDictionary(tb testing.TB, name string) *Dictionary {
	data := referenceFile(tb, name)
	d, err := ReadDictionary(bytes.NewReader(data), int64(len(data)))
	check(tb, err)
	return d
}

func TestReadsEveryVariantOfO2(t *testing.T) {
	for _, variant := range strings.Fields(`ans10_comb ans10_comb_five_cases ans10_comb_2streams ans10_split ans10_comb_ext
		ans10_split_ext ans01_comb ans01_comb_ext ans01_split_ext 2023_ext`) {
		t.Run(variant, func(t *testing.T) {
			var want struct {
				ANS, Dict string
				Combined  bool
				Entries   []struct {
					Case                    string
					Run, CreationTime       uint64
					FirstTForbit, TFCounter uint32
					Triggers                [][3]uint32
				}
			}
			name := "o2_ctf_" + variant + ".root"
			check(t, json.Unmarshal(referenceFile(t, name+".json"), &want))
			r := open(t, referenceFile(t, name))
			r.Threads = 2
			if want.Dict != "" {
				r.Dictionary = referenceDictionary(t, want.Dict)
			}
			if r.Damage() != nil || r.Entries() != int64(len(want.Entries)) {
				t.Fatalf("%d entries, damage %v", r.Entries(), r.Damage())
			}
			for i, entry := range want.Entries {
				e, got, err := decode(r, int64(i))
				check(t, err)
				if e.Header != (Header{entry.Run, entry.CreationTime, entry.FirstTForbit, entry.TFCounter}) ||
					e.Version.String() != want.ANS || e.Combined != want.Combined {
					t.Errorf("entry %d is %+v", i, e)
				}
				columns := cctest.Columns(t, path.Base(entry.Case)+"/cc")
				for _, trigger := range entry.Triggers {
					all := &columns.Triggers
					all.Orbit, all.Type = append(all.Orbit, trigger[0]), append(all.Type, uint8(trigger[2]))
					all.BunchCrossing = append(all.BunchCrossing, uint16(trigger[1]))
				}
				requireEqual(t, got, columns)
			}
		})
	}
}

func TestEitherFormOfADictionaryServesEitherVersion(t *testing.T) {
	for file, dictionary := range map[string]string{"ans10_split_ext": "split_vector", "ans01_split_ext": "split_tree"} {
		r := open(t, referenceFile(t, "o2_ctf_"+file+".root"))
		r.Dictionary = referenceDictionary(t, "dict_"+dictionary+".root")
		_, got, err := decode(r, 1)
		check(t, err)
		requireEqual(t, got, cctest.Columns(t, "pp/cc"))
	}
}

func TestRefusesWrongDictionary(t *testing.T) {
	r := open(t, referenceFile(t, "o2_ctf_ans10_comb_ext.root"))
	for _, dictionary := range []*Dictionary{nil, referenceDictionary(t, "dict_split_tree.root"), referenceDictionary(t, "dict_2023_tree.root")} {
		r.Dictionary = dictionary
		if _, _, err := decode(r, 1); !errors.Is(err, ErrDictionary) || !strings.Contains(err.Error(), "1700000001") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := LoadDictionary(writeFile(t, sample(10, 1))); err == nil || !strings.Contains(err.Error(), "no CTF dictionary") {
		t.Errorf("a CTF as a dictionary: %v", err)
	}
}

func TestRefusesOtherFiles(t *testing.T) {
	for want, data := range map[error][]byte{
		rootio.ErrNotROOT: []byte("timeframe"),
		rootio.ErrCutOff:  []byte("root\x00"),
		ErrNotCTF:         refdata.Read(t, "ccdb/root640/ccdb_CalDet.root"),
	} {
		if _, err := NewReader(bytes.NewReader(data), int64(len(data))); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestChecksCountsAgainstMemoryLimit(t *testing.T) {
	coded := encode(t, 1, tpcdata.NewCompressed(tpcdata.CompressedSize{Unattached: 100}))
	w := newWriter(t.TempDir())
	for _, claim := range []func(){
		func() { coded.Size.Unattached = 4e9 },
		func() {
			for _, block := range []int{14, 16, 17, 18, 19} {
				coded.Blocks[block].Values = 4e9
			}
		},
	} {
		claim()
		_, err := w.Write(coded)
		check(t, err)
	}
	check(t, w.Close())
	r := open(t, refdata.ReadFile(t, files(t, w.Folder.Dir, "*")[0]))
	for number, want := range []error{rootio.ErrCorrupt, ErrMemory} {
		if e, err := r.Entry(int64(number)); !errors.Is(err, want) || e.Header != header(1) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestCutOffFileKeepsItsWholeEntries(t *testing.T) {
	timeframes := []*tpcdata.Compressed{sample(2000, 1), sample(2000, 2), sample(2000, 3)}
	data := refdata.ReadFile(t, writeFile(t, timeframes...))
	seen := map[int]bool{}
	for size := len(data) - 1; size > 20000; size -= 3001 {
		r, sound := open(t, data[:size]), 0
		for number := range r.Entries() {
			_, got, err := decode(r, number)
			if err == nil {
				requireEqual(t, got, timeframes[number])
				sound++
			} else if !errors.Is(err, rootio.ErrCutOff) || number != r.Entries()-1 {
				t.Fatalf("entry %d of %d bytes: %v", number, size, err)
			}
		}
		if seen[sound] = true; !errors.Is(r.Damage(), rootio.ErrCutOff) {
			t.Fatalf("%d bytes: damage %v", size, r.Damage())
		}
	}
	if len(seen) != 4 {
		t.Errorf("numbers of sound entries: %v", seen)
	}
}

// O2 writes the index last, so its files lose that first.
func TestFileOfO2WithoutItsIndexKeepsItsEntries(t *testing.T) {
	for _, name := range []string{"ans10_comb", "2023_ext"} {
		data := referenceFile(t, "o2_ctf_"+name+".root")
		r := open(t, data[:len(data)-100_000])
		r.Dictionary = referenceDictionary(t, "dict_2023_tree.root")
		_, got, err := decode(r, 1)
		check(t, err)
		requireEqual(t, got, cctest.Columns(t, "pp/cc"))
		if !errors.Is(r.Damage(), rootio.ErrCutOff) || r.Entries() != 3 {
			t.Errorf("%d entries, damage %v", r.Entries(), r.Damage())
		}
	}
}

func TestCorruptEntryLeavesTheOthers(t *testing.T) {
	data := referenceFile(t, "o2_ctf_ans10_comb.root")
	data[160_000] ^= 0x10
	r := open(t, data)
	for number, want := range []error{nil, nil, rans.ErrCorrupt} {
		if _, _, err := decode(r, int64(number)); !errors.Is(err, want) {
			t.Errorf("entry %d: got %v, want %v", number, err, want)
		}
	}
}

func TestBlocksThatNoReferenceFileHas(t *testing.T) {
	for _, test := range []struct {
		block Block
		words rans.Words
		want  rans.Uint16s
	}{
		{Block{Storage: plain, Values: 3, ValueBytes: 2, DataWords: 2}, rans.Words{0, 2, 0, 1, 0, 0, 1, 3}, rans.Uint16s{1, 2, 259}},
		{Block{Storage: Packed, Values: 2, First: 65535, DataWords: 1}, rans.Words{0, 0, 0, 8}, rans.Uint16s{7, 7}},
	} {
		got := make(rans.Uint16s, len(test.want))
		check(t, test.block.decode(rans.Column{High: got}, test.words, version10, nil))
		if !slices.Equal(got, test.want) {
			t.Errorf("got %v, want %v", got, test.want)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(refdata.ReadFile(f, writeFile(f, sample(600, 1))))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = ReadDictionary(bytes.NewReader(data), int64(len(data)))
		r, err := NewReader(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		r.MemoryLimit = 1 << 20
		for number := range min(r.Entries(), 4) {
			if e, c, err := decode(r, number); err == nil && c != nil && ColumnBytes(e.Size) > r.MemoryLimit {
				t.Fatalf("decoded %+v", e.Size)
			}
		}
	})
}

func FuzzDictionaryImage(f *testing.F) {
	image := make([]byte, 2700)
	image[8], image[36], image[1760+8], image[1760+25], image[2560] = blockCount, tpcNumber, 20, 10, 9
	f.Add(image)
	f.Fuzz(func(t *testing.T, image []byte) {
		var d Dictionary
		if d.readImage(image) != nil {
			return
		}
		for _, version := range []Version{version01, version10} {
			if _, err := d.lookup(0, version); err != nil && !errors.Is(err, ErrDictionary) {
				t.Fatal(err)
			}
		}
	})
}
