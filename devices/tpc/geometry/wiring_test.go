package geometry

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

// editedTables returns the synthetic tables with an edit made to the first.
func editedTables(edit func(string) string) fstest.MapFS {
	dir := fstest.MapFS{}
	for name, text := range SyntheticWiring().Tables() {
		dir[name] = &fstest.MapFile{Data: text}
	}
	first := dir[chambers[0].table]
	first.Data = []byte(edit(string(first.Data)))
	return dir
}

const firstLine = "0\t0\t0\t-135.20\t852.25\t0\t0\t0\t0\t0\t0\t0\t0\t0\n"

func replaceFirstLine(with string) func(string) string {
	return func(text string) string { return strings.Replace(text, firstLine, with, 1) }
}

func TestDetectorWiring(t *testing.T) {
	w, err := ReadWiring(refdata.Path(t, "tpc/wiring"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range [][5]int{{0, 0, 0, 0, 2}, {1, 7, 38, 18, 36}, {9, 19, 79, 142, 128}} {
		row, pad := w.Pad(c[0], c[1], c[2])
		link, stream := w.Channel(c[3], c[4])
		if got := [5]int{c[0], link, stream, row, pad}; got != c {
			t.Errorf("got %v, want %v", got, c)
		}
	}
	synthetic := SyntheticWiring()
	if w.Check(0) != nil || w.Check(w.Fingerprint()) != nil || w.Check(synthetic.Fingerprint()) == nil {
		t.Error("the detector's map must fit recorded data and its own simulations, and nothing else")
	}
}

func TestSyntheticWiringFitsOnlyItsOwnData(t *testing.T) {
	w := SyntheticWiring()
	if w.Check(0) == nil || w.Check(w.Fingerprint()+2) == nil || w.Check(w.Fingerprint()) != nil {
		t.Error("Check accepts the wrong marks")
	}
	if got := w.Fingerprint(); got != 0xe2b8b3a2336d567d {
		t.Errorf("the map changed to %#x, which breaks stored simulations", got)
	}
}

func TestTablesSurviveEditors(t *testing.T) {
	for name, edit := range map[string]func(string) string{
		"untouched":   func(s string) string { return s },
		"BOM":         func(s string) string { return "\ufeff" + s },
		"CRLF":        strings.NewReplacer("\n", "\r\n").Replace,
		"CR":          strings.NewReplacer("\n", "\r").Replace,
		"spaces":      strings.NewReplacer("\t", "  ").Replace,
		"blank lines": strings.NewReplacer("\n", " \n\n").Replace,
	} {
		w, err := ReadWiringFS(editedTables(edit))
		if err != nil || *w != *SyntheticWiring() || !w.Synthetic() {
			t.Errorf("%s: the map differs (%v)", name, err)
		}
	}
}

func TestBadTablesAreNamed(t *testing.T) {
	for want, edit := range map[string]func(string) string{
		"TABLE-IROC.txt has no line for row 0, pad 0": replaceFirstLine(""),
		"line 2: row 0, pad 0 is listed twice":        replaceFirstLine(firstLine + firstLine),
		"line 1: has 1 fields":                        replaceFirstLine("title\n"),
		`line 1: the pad is "66"`:                     replaceFirstLine("0 0 66 0 0 0 0 0 0 0 0 0 0 0\n"),
		"has the index 0, not 7":                      replaceFirstLine("7 0 0 0 0 0 0 0 0 0 0 0 0 0\n"),
		"row 0 is in region 0, not 1":                 replaceFirstLine("0 0 0 0 0 0 0 0 1 0 0 0 0 0\n"),
		"channel 0 of FEC 15 does not serve region 0": replaceFirstLine("0 0 0 0 0 0 0 0 0 15 0 0 0 0\n"),
		"channel 96 of FEC 0 does not serve region 0": replaceFirstLine("0 0 0 0 0 0 0 0 0 0 0 0 3 0\n"),
		"line 2: channel 1 of FEC 0 is listed twice":  replaceFirstLine("0 0 0 0 0 0 0 0 0 0 0 0 0 1\n"),
	} {
		if _, err := ReadWiringFS(editedTables(edit)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := ReadWiring(t.TempDir()); err == nil || !strings.Contains(err.Error(), "TABLE-IROC.txt is missing") {
		t.Errorf("an empty folder gives %v", err)
	}
}

func FuzzTable(f *testing.F) {
	f.Add("0\t0\t0\t-135.2\t852.25\t1\t5\t0\t0\t0\t0\t4\t0\t4\n5280 63 0 -225 1352 1 3 2 4 33 0 2 0 2\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		var found connections
		_ = found.addTable(strings.NewReader(text))
		for card := range cards {
			for channel, p := range found.pads[card] {
				if found.hasChannel[card][channel] && !found.hasPad[PadOffset(int(p.Row))+int(p.Pad)] {
					t.Fatalf("FEC %d, channel %d reads %v, which is not listed", card, channel, p)
				}
			}
		}
	})
}
