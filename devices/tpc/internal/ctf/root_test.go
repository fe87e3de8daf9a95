package ctf

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

var rootProgram = flag.String("root", "", "ROOT's `program`, to check that it reads our files")

// sums returns what testdata/dump.C should print for a file.
func sums(t *testing.T, r *Reader) (lines []string) {
	for number := range r.Entries() {
		add := func(name string, count int, sum uint32) {
			lines = append(lines, fmt.Sprintln(name, number, count, sum))
		}
		for name, branch := range r.tree.Branches {
			data, err := branch.Entry(number)
			word := binary.BigEndian.Uint32(append(make([]byte, 4), data...)[len(data):])
			switch {
			case err != nil: // a parent of branches
			case name == metadataBranch(blockCount):
				objects, err := r.file.Classes.Objects(metadataClass.Name, data)
				check(t, err)
				for _, member := range metadataClass.Members {
					var sum, value uint32
					for _, object := range objects {
						check(t, rootio.Unmarshal(object.(*rootio.Object).Members[member.Name], &value))
						sum += value
					}
					add(wrapperBranch+"mMetadata."+member.Name, blockCount, sum)
				}
			case strings.HasSuffix(name, "payload"):
				var sum uint32
				for word := range slices.Chunk(data[1:], wordBytes) {
					sum += binary.BigEndian.Uint32(word)
				}
				add(name, len(data)/wordBytes, sum)
			case strings.HasSuffix(name, "solenoidBz"):
				add(name, 1, uint32(int32(math.Float32frombits(word))))
			default:
				add(name, 1, word)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func TestROOTReadsEveryBranch(t *testing.T) {
	if *rootProgram == "" {
		t.Skip("needs -root PROGRAM")
	}
	timeframes := []*tpcdata.Compressed{{}, sample(300_000, 1)}
	for seed := range uint64(12) {
		timeframes = append(timeframes, sample(1000, seed))
	}
	path := writeFile(t, timeframes...)
	out, err := exec.Command(*rootProgram, "-l", "-b", "-q", fmt.Sprintf("testdata/dump.C(%q)", path)).CombinedOutput()
	check(t, err)
	got := slices.DeleteFunc(slices.Sorted(strings.Lines(string(out))), func(line string) bool {
		return line == "\n" || strings.HasPrefix(line, "Processing") || strings.Contains(line, "no dictionary for class o2::")
	})
	if diff := cmp.Diff(sums(t, open(t, refdata.ReadFile(t, path))), got); diff != "" {
		t.Error(diff[:min(len(diff), 5000)])
	}
}
