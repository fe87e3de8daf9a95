package ctf

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

// rewritten returns O2's production file, and ours with the same columns.
func rewritten(t *testing.T) (theirs, ours *Reader) {
	theirs = open(t, referenceFile(t, "o2_ctf_ans10_comb.root"))
	var timeframes []*tpcdata.Compressed
	for number := range theirs.Entries() {
		_, c, err := decode(theirs, number)
		check(t, err)
		timeframes = append(timeframes, c)
	}
	return theirs, open(t, refdata.ReadFile(t, writeFile(t, timeframes...)))
}

func TestClassDescriptionsAreThoseOfO2(t *testing.T) {
	theirs, ours := rewritten(t)
	byName := cmpopts.SortSlices(func(a, b rootio.Class) bool { return a.Name < b.Name })
	comments := cmpopts.IgnoreFields(rootio.Member{}, "Title")
	if diff := cmp.Diff(theirs.file.Classes, ours.file.Classes, byName, comments); diff != "" || len(ours.file.Classes) != 29 {
		t.Errorf("%d classes:\n%s", len(ours.file.Classes), diff)
	}
}

func TestBranchTreeIsThatOfO2(t *testing.T) {
	theirs, ours := rewritten(t)
	tree := func(r *Reader) any {
		key, err := r.file.Key(treeName)
		check(t, err)
		value, err := r.file.Value(key)
		check(t, err)
		return value
	}
	basketsAndSizes := cmpopts.IgnoreMapEntries(func(member string, _ any) bool {
		return slices.Contains([]string{
			"fBaskets", "fBasketBytes", "fBasketEntry", "fBasketSeek", "fBasketSize", "fWriteBasket",
			"fCompress", "fTotBytes", "fZipBytes", "fMaximum",
		}, member)
	})
	member := func(name string) func(cmp.Path) bool {
		return func(p cmp.Path) bool {
			index, ok := p.Index(-2).(cmp.MapIndex)
			return ok && index.Key().String() == name
		}
	}
	const addressSetBit = 1 << 20 // describes the writing process
	bits := cmp.FilterPath(member("fBits"), cmp.Comparer(func(a, b uint32) bool { return (a^b)&^addressSetBit == 0 }))
	offsets := cmp.FilterPath(member("fEntryOffsetLen"), cmp.Comparer(func(a, b int32) bool { return (a == 0) == (b == 0) }))
	if diff := cmp.Diff(tree(theirs), tree(ours), basketsAndSizes, bits, offsets); diff != "" {
		t.Error(diff[:min(len(diff), 5000)])
	}
}

func TestWrapperIsThatOfO2(t *testing.T) {
	theirs, ours := rewritten(t)
	for name, branch := range theirs.tree.Branches {
		for number := range int64(3) {
			want, err := branch.Entry(number)
			if err != nil || !strings.HasPrefix(name, wrapperBranch) || name == metadataBranch(blockCount) || strings.HasSuffix(name, ".size") {
				continue
			}
			if got, err := ours.tree.Branches[name].Entry(number); err != nil || !slices.Equal(got, want) {
				t.Errorf("%s of entry %d is %x, want %x: %v", name, number, got, want, err)
			}
		}
	}
}
