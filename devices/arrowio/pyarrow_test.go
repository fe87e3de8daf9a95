package arrowio

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/outfile"
)

// python runs a script in dir, with a function read that takes a glob.
func python(t *testing.T, dir, script string) string {
	t.Helper()
	command := exec.Command(refdata.Python(t), "-X", "utf8", "-c", `
import glob, os, pyarrow as pa, pyarrow.compute as pc
def read(pattern):
    table = pa.concat_tables(pa.ipc.open_file(path).read_all() for path in sorted(glob.glob(pattern)))
    table.validate(full=True)
    return table
`+script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return strings.TrimSpace(string(output))
}

func TestPyarrowReadsClusters(t *testing.T) {
	got := python(t, saveClusters(t, 2, 0, 500_000), `
t = read("clusters*.arrow")
print(", ".join(f"{f.name} {f.type}" for f in t.schema))
print(t.num_rows, t["tf"].unique().to_pylist(), t["time"][-1], t["q_tot"][1])
print(t.schema.field("time").metadata[b"unit"], t.schema.field("time").metadata[b"scale"], t.schema.metadata[b"driftline.descriptor"], t.schema.metadata[b"started"])`)
	want := `tf uint32, sector uint8, row uint8, time uint32, pad uint16, sigma_time uint8, sigma_pad uint8, q_max uint16, q_tot uint16, flags uint8
500002 [1, 3] 31999936 3
b'time bin' b'0.015625' b'TPC/CLUSTERS' b'noon'`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestPyarrowReadsListsTablesAndScalarsOfSummaries(t *testing.T) {
	dir, value := t.TempDir(), dpltest.In("TST/RICH,summary", someRich())
	device := startWriter(t, writerConfig(outfile.Folder{Dir: dir}, value))
	for range 2 {
		_, err := device.Summary(background, value)
		check(t, err)
	}
	check(t, device.Sync(background))
	got := python(t, dir, `
for pattern in "rich*.arrow", "rich.tables/extra*.arrow", "rich.tables/scalars*.arrow":
    table = read(pattern)
    print(table.filter(pc.field("summary") == 2).to_pydict())`)
	want := `{'tf': [0, 0], 'summary': [2, 2], 'energy': [1.5, -2.0], 'corner': [[1, 2, 3], [-4, 5, 6]], 'hits': [[], [7, 8, 9]], 'paths': [[[0.25, 4.0]], []]}
{'tf': [0], 'summary': [2], 'id': [42]}
{'tf': [0], 'summary': [2], 'field': [-5.0], 'offset': [-3], 'total': [9223372036854775808], 'laser': [True], 'label': ['Pb–Pb']}`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFileRewrittenByPyarrowReplays(t *testing.T) {
	dir := saveClusters(t, 3, 1, 4)
	python(t, dir, `
table = read("clusters*.arrow").filter(pc.field("time") > 0).combine_chunks()
for path in glob.glob("clusters*.arrow"):
    os.remove(path)
with pa.ipc.new_file("cut.arrow", table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as out:
    out.write_table(table, max_chunksize=3)`)
	wantClusters(t, []int{2, absent, 3}, "input="+dir)
}
