package ctf

import (
	"cmp"
	"errors"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

func TestCodesO2sColumnsNoLargerThanO2(t *testing.T) {
	for _, name := range []string{"ans10_comb_five_cases", "pbpb"} {
		r := open(t, referenceFile(t, "o2_ctf_"+name+".root"))
		for number := range r.Entries() {
			theirs, columns, err := decode(r, number)
			check(t, err)
			ours, got, err := decode(open(t, refdata.ReadFile(t, writeFile(t, columns))), 0)
			check(t, err)
			requireEqual(t, got, columns)
			t.Logf("%s %d: %d bytes, O2 %d", name, number, ours.Bytes(), theirs.Bytes())
			if !ours.Combined || ours.Version != version10 || ours.Header != header(1) || 1000*ours.Bytes() > 1005*theirs.Bytes() {
				t.Errorf("%s %d: %+v", name, number, ours)
			}
		}
	}
}

func TestAnyColumnsComeBackWhateverTheThreads(t *testing.T) {
	var coded, threaded Coded
	rapid.Check(t, func(rt *rapid.T) {
		length := rapid.SampledFrom([]int{0, 1, 17, 100, 1500})
		c := tpcdata.NewCompressed(tpcdata.CompressedSize{
			Tracks: length.Draw(rt, "tracks"), Attached: length.Draw(rt, "attached"), Residuals: length.Draw(rt, "residuals"),
			Unattached: length.Draw(rt, "unattached"), Rows: length.Draw(rt, "rows"), Triggers: length.Draw(rt, "triggers"),
		})
		cctest.EachColumn(c, func(name string, column reflect.Value) {
			limit := map[string]uint64{"bunch_crossing": maxBunchCrossing, "type": maxTriggerType}[name]
			values := rapid.SliceOfN(rapid.Uint64Max(cmp.Or(limit, 1<<32-1)), 1, 5).Draw(rt, name)
			for i := range column.Len() {
				column.Index(i).SetUint(values[i*i/7%len(values)])
			}
		})
		check(t, errors.Join(coded.Encode(header(1), c, 1), threaded.Encode(header(1), c, 3)))
		if !reflect.DeepEqual(coded.objects(), threaded.objects()) {
			rt.Fatal("the threads change the result")
		}
		_, got, err := decode(open(t, refdata.ReadFile(t, writeFile(t, c))), 0)
		check(t, err)
		requireEqual(t, got, c)
	})
}

func TestLargeChargeIsKeptInSplitColumns(t *testing.T) {
	c := sample(1000, 1)
	for qMax, combined := range map[uint16]bool{1023: true, 1024: false} {
		c.Unattached.QMax[999] = qMax
		e, got, err := decode(open(t, refdata.ReadFile(t, writeFile(t, c))), 0)
		check(t, err)
		if requireEqual(t, got, c); e.Combined != combined {
			t.Errorf("q_max %d: combined is %v", qMax, e.Combined)
		}
	}
}

func TestRefusesWhatTheFormatCannotHold(t *testing.T) {
	for _, triggers := range []tpcdata.Triggers{
		{Orbit: []uint32{1}, BunchCrossing: []uint16{4096}, Type: []uint8{1}},
		{Orbit: []uint32{1}, BunchCrossing: []uint16{1}, Type: []uint8{8}},
		tpcdata.NewCompressed(tpcdata.CompressedSize{Triggers: 1 << 16}).Triggers,
	} {
		if err := new(Coded).Encode(header(1), &tpcdata.Compressed{Triggers: triggers}, 1); !errors.Is(err, ErrOutOfRange) {
			t.Errorf("got %v", err)
		}
	}
	uneven := sample(10, 1)
	uneven.Attached.Flags = nil
	if err := new(Coded).Encode(header(1), uneven, 1); err == nil {
		t.Error("columns of different lengths were coded")
	}
}
