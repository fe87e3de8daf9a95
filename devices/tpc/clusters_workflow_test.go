package tpc

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// TestClustersWorkflow runs the real program on O2's files, whole and damaged.
func TestClustersWorkflow(t *testing.T) {
	const pp, tiny, long = "pp/clusters", "tiny/clusters", "long/clusters"
	program, wiring, three := clitest.Driftline(t), refdata.Path(t, "tpc/wiring"), refdata.Read(t, "tpc/three.tf.zst")
	run := func(status int, text string, file []byte, args ...string) batchJob {
		t.Helper()
		path := filepath.Join(t.TempDir(), "run.tf")
		cctest.Check(t, os.WriteFile(path, file, 0o666))
		return runBatchJob(t, program, status, text, append([]string{"tpc-clusters", "--input", path, "--pad-map", wiring}, args...)...)
	}

	run(0, "3 completed", three, "--threads=3").requireClusters(t, pp, tiny, long)
	run(0, "4 completed", three, "--loop=2", "--set=tf-reader.select=2-3", "--set=tpc-clusterer.plain=true").requireClusters(t, tiny, long, tiny, long)
	run(3, "run.tf: timeframe 3 is cut off", three[:len(three)-1]).requireClusters(t, pp, tiny)
	run(3, "run.tf: timeframe 1 is corrupt at byte 0", slices.Concat([]byte{0}, three[1:])).requireClusters(t, tiny, long)
	run(3, "run.tf: the file is empty", nil).requireClusters(t)
	run(3, "run.tf: not a raw timeframe file", refdata.Read(t, "raw/its-pages.raw.zst")).requireClusters(t)
	run(3, "block dropped", refdata.Read(t, "tpc/lost-pages/zs4.tf.zst")).requireClusters(t, "lost-pages/clusters")
	runBatchJob(t, program, 2, "no.tf: no such file", "tpc-clusters", "--input", filepath.Join(t.TempDir(), "no.tf"))
	runBatchJob(t, program, 1, "give --pad-map", "tpc-clusters", "--input", refdata.Path(t, "tpc/tiny/zs4.tf.zst"))

	// Spoiling the page of an endpoint without data loses no cluster.
	reader, err := tffile.NewReader(bytes.NewReader(three))
	cctest.Check(t, err)
	timeframes, err := reader.ReadAll()
	cctest.Check(t, err)
	blocks := timeframes[1].Blocks
	empty := blocks[slices.IndexFunc(blocks, func(b tffile.Block) bool { return b.Payload[10] == zspage.RDHSize && b.Payload[11] == 0 })]
	page := three[empty.Offset:]
	page[10], page[48] = 2*zspage.RDHSize, zspage.DetectorFieldIDC
	foreign := run(0, "not zero-suppressed", three)
	if foreign.requireClusters(t, pp, tiny, long); foreign.totals["tpc_pages_not_zs"] != 1 {
		t.Errorf("with a page of currents, the totals are %v", foreign.totals)
	}
	page[0] = 5
	named := fmt.Sprintf("run.tf: timeframe 2 (counter 2) is damaged: tpc-clusterer: link %d (CRU %d, endpoint %d), offset %d: damaged page skipped",
		empty.SubSpec, empty.SubSpec/128, empty.SubSpec/64%2, empty.Offset)
	run(3, named, three).requireClusters(t, pp, tiny, long)
}
