package tpc

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

var largeCTF = flag.Bool("large-ctf", false, "decode 100 million clusters, which takes 6 GB of memory and 2.5 GB of disk")

// repeatedPbPb returns the columns of O2's Pb-Pb timeframe, some times over.
func repeatedPbPb(t *testing.T, times int) *tpcdata.Compressed {
	file, err := ctf.Open(refdata.Path(t, "ctf/o2_ctf_pbpb.root"))
	cctest.Check(t, err)
	defer file.Close() //nolint:errcheck // only read
	entry, err := file.Entry(0)
	cctest.Check(t, err)
	c := tpcdata.NewCompressed(entry.Size)
	cctest.Check(t, file.Decode(entry, c))
	rows := c.Rows
	cctest.EachColumn(c, func(_ string, column reflect.Value) {
		all := reflect.MakeSlice(column.Type(), 0, times*column.Len())
		for range times {
			all = reflect.AppendSlice(all, column)
		}
		column.Set(all)
	})
	c.Rows, c.Triggers = rows, tpcdata.Triggers{}
	for row := range rows.Unattached {
		rows.Unattached[row] *= uint32(times)
	}
	return c
}

// privateBytes sums the heaps, stacks and page tables of the processes below one.
func privateBytes(pid int) (bytes int64) {
	for _, process := range proc.Descendants(pid) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID))
		for line := range strings.Lines(string(status)) {
			var name string
			var kib int64
			if _, _ = fmt.Sscan(line, &name, &kib); name == "RssAnon:" || name == "VmPTE:" {
				bytes += kib << 10
			}
		}
	}
	return bytes
}

func TestFullTimeframeDecodesInBoundedMemory(t *testing.T) {
	if !*largeCTF {
		t.Skip("needs -large-ctf")
	}
	columns := repeatedPbPb(t, 20)
	clusters := int64(columns.Len())
	bound := (ctf.ColumnBytes(columns.Size()) + 19*clusters) * 3 / 2
	job := clitest.Start(t, clitest.Driftline(t), "tpc-decode", "--input", storeColumns(t, columns), "--output", t.TempDir())
	var private int64
	for ; !job.Ended(); time.Sleep(10 * time.Millisecond) {
		private = max(private, privateBytes(job.Process.Pid))
	}
	report := job.Wait(0)
	t.Logf("%d clusters: up to %d MB of pool and %d MB beside it, of %d MB allowed", clusters, report.PoolPeakBytes/1e6, private/1e6, bound/1e6)
	if report.Totals["clusters"] != clusters || report.PoolPeakBytes+private > bound {
		t.Errorf("%d clusters were decoded, or the memory is beyond its bound", report.Totals["clusters"])
	}
}
