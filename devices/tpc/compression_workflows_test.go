package tpc

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/internal/flat"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/outfile"
)

// batchJob is a finished "driftline run".
type batchJob struct {
	output string
	totals map[string]int64
}

// runBatchJob runs a workflow, which must end with the status and say the text.
func runBatchJob(t *testing.T, program string, status int, text string, args ...string) batchJob {
	t.Helper()
	output, reportPath := filepath.Join(t.TempDir(), "out"), filepath.Join(t.TempDir(), "report.json")
	cmd := exec.CommandContext(t.Context(), program, append([]string{"run", "--output", output, "--report", reportPath}, args...)...)
	said, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(said), text) {
		t.Fatalf("%v: %v, want status %d and %q in:\n%s", args, err, status, text, said)
	}
	var report struct{ Totals map[string]int64 }
	if status != 2 {
		cctest.Check(t, json.Unmarshal(refdata.ReadFile(t, reportPath), &report))
	} else if files, _ := os.ReadDir(output); len(files) > 0 {
		t.Errorf("%v was refused, but left %v", args, files)
	}
	return batchJob{output, report.Totals}
}

// requireClusters compares each timeframe with a reference file.
func (j batchJob) requireClusters(t *testing.T, files ...string) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(j.output, "clusters*.arrow"))
	total := 0
	for i, file := range files {
		var clusters tpcdata.Clusters
		for _, path := range paths {
			cctest.Check(t, flat.Read(path, uint32(i+1), &clusters))
		}
		cctest.Same(t, cctest.Rows(&clusters), cctest.Clusters(t, file))
		total += clusters.Len()
	}
	if j.totals["clusters"] != int64(total) {
		t.Errorf("the totals are %v, but there are %d clusters", j.totals, total)
	}
}

// withOtherDetector copies a raw file's first timeframe and adds a block of the ITS.
func withOtherDetector(t *testing.T, path string) string {
	timeframes, err := tffile.ReadFile(path)
	cctest.Check(t, err)
	tf := &timeframes[0]
	other := tf.Blocks[0]
	other.Origin = "ITS"
	tf.Blocks = append(tf.Blocks, other)
	data, err := tf.Marshal()
	path = filepath.Join(t.TempDir(), "mixed.tf")
	cctest.Check(t, errors.Join(err, os.WriteFile(path, data, 0o600)))
	return path
}

// storeColumns writes a CTF, and returns its folder.
func storeColumns(t *testing.T, timeframes ...*tpcdata.Compressed) string {
	w := ctf.Writer{Folder: outfile.Folder{Dir: t.TempDir()}, Host: "node"}
	for _, columns := range timeframes {
		var coded ctf.Coded
		cctest.Check(t, coded.Encode(ctf.Header{}, columns, 1))
		_, err := w.Write(&coded)
		cctest.Check(t, err)
	}
	cctest.Check(t, w.Close())
	return w.Folder.Dir
}

func TestCompressionWorkflows(t *testing.T) {
	ctfFile, padMap := refdata.Path(t, "ctf/o2_ctf_ans10_comb.root"), refdata.Path(t, "tpc/wiring")
	program := clitest.Driftline(t)
	sync := func(input string, args ...string) []string {
		return append([]string{"tpc-sync", "--input", input, "--pad-map", padMap}, args...)
	}
	tiny := refdata.Path(t, "tpc/tiny/zs4.tf.zst")

	t.Run("O2's file gives O2's clusters", func(t *testing.T) {
		runBatchJob(t, program, 0, "", "tpc-decode", "--input", ctfFile, "--pipeline", "tpc-decompressor:2").
			requireClusters(t, "tiny/decompressed", "pp/decompressed", "pbpb-small/decompressed")
	})
	t.Run("a file of 2023 with its dictionary", func(t *testing.T) {
		runBatchJob(t, program, 0, "", "tpc-decode", "--input", refdata.Path(t, "ctf/o2_ctf_2023_ext.root"),
			"--set", "ctf-reader.dictionary="+refdata.Path(t, "ctf/dict_2023_tree.root.zst")).
			requireClusters(t, "tiny/decompressed", "pp/decompressed", "pbpb-small/decompressed")
	})
	t.Run("damaged columns give O2's clusters and status 3", func(t *testing.T) {
		stored := storeColumns(t, cctest.Columns(t, "cc-keepall/cc"), cctest.Columns(t, "cc-damaged/cc"), cctest.Columns(t, "cc-damaged-b0/cc"))
		runBatchJob(t, program, 3, "1 completed, 2 damaged", "tpc-decode", "--input", stored).
			requireClusters(t, "cc-keepall/decompressed", "cc-damaged/decompressed", "cc-damaged-b0/decompressed")
	})
	t.Run("a time shift without a field", func(t *testing.T) {
		runBatchJob(t, program, 0, "", "tpc-decode", "--input", storeColumns(t, cctest.Columns(t, "cc-b0/cc")), "--set", "tpc-decompressor.time-shift=7.7").
			requireClusters(t, "cc-b0/decompressed")
	})
	t.Run("raw data comes back without loss", func(t *testing.T) {
		stored := runBatchJob(t, program, 0, "", sync(refdata.Path(t, "tpc/three.tf.zst"), "--orbits", "32", "--bz=-5.00668")...)
		runBatchJob(t, program, 0, "", "tpc-decode", "--input", stored.output, "--orbits", "32", "--bz=-5.00668").
			requireClusters(t, "pp/clusters", "tiny/clusters", "long/clusters")
	})
	t.Run("O2's keys give O2's rounding", func(t *testing.T) {
		stored := runBatchJob(t, program, 0, "rounded", sync(tiny, "--orbits", "2", "--bz=0",
			"--configKeyValues", "GPU_rec_tpc.sigBitsCharge=4;GPU_rec_tpc.sigBitsWidth=3")...)
		runBatchJob(t, program, 0, "", "tpc-decode", "--input", stored.output).requireClusters(t, "tiny/decompressed-mode3")
	})
	t.Run("other data needs --only", func(t *testing.T) {
		mixed := sync(withOtherDetector(t, tiny), "--orbits", "2", "--bz=0")
		runBatchJob(t, program, 1, "--only tpc-zs", mixed...)
		if job := runBatchJob(t, program, 0, "ITS", append(mixed, "--only", "tpc-zs")...); job.totals["unused_blocks"] != 1 {
			t.Errorf("the totals are %v", job.totals)
		}
	})
	t.Run("refusals", func(t *testing.T) {
		runBatchJob(t, program, 2, "--bz", sync(tiny, "--orbits", "2")...)
		runBatchJob(t, program, 2, "--orbits", sync(tiny, "--bz=0")...)
		runBatchJob(t, program, 2, "--bz", sync(tiny, "--orbits", "2", "--bz=NaN")...)
		trackless := filepath.Join(t.TempDir(), "trackless.yaml")
		cctest.Check(t, os.WriteFile(trackless, []byte(strings.Replace(syncWorkflow, "  - name: tpc-tracker\n", "", 1)), 0o600))
		runBatchJob(t, program, 2, "drop every cluster", trackless, "--input", tiny, "--orbits", "2", "--bz=0", "--set", "tpc-compressor.rejection=2")
		runBatchJob(t, program, 2, "field of -5.00668", "tpc-decode", "--input", ctfFile, "--bz=5.00668")
	})
}
