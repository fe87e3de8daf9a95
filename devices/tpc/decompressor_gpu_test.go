package tpc

import (
	"reflect"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

func TestDecodingWorkflowsOnAGPU(t *testing.T) {
	program := clitest.Driftline(t)
	onGPU := func(t *testing.T, config gputest.Config, args ...string) (*gputest.StandIn, []string) {
		standIn := gputest.New(t, config)
		return standIn, append(append([]string{"tpc-decode"}, args...), gputest.AsFlags(standIn.Options(config))...)
	}
	t.Run("O2's file on two cards", func(t *testing.T) {
		standIn, args := onGPU(t, gputest.Config{GPUs: 2, Wave: 32},
			"--input", refdata.Path(t, "ctf/o2_ctf_ans10_comb_five_cases.root"), "--pipeline", "tpc-decompressor:2")
		runBatchJob(t, program, 0, "tpc-decompressor ran on hip GPU", args...).
			requireClusters(t, "tiny/decompressed", "pp/decompressed", "pbpb-small/decompressed", "long/decompressed", "gain-noisy/decompressed")
		if len(standIn.Journal("load on GPU 0")) != 1 || len(standIn.Journal("load on GPU 1")) != 1 {
			t.Errorf("the replicas did %v", standIn.Journal("load"))
		}
	})
	t.Run("damaged columns in pieces", func(t *testing.T) {
		stored := storeColumns(t, cctest.Columns(t, "cc-damaged/cc"), cctest.Columns(t, "pbpb-small/cc"), cctest.Columns(t, "cc-damaged-b0/cc"))
		_, args := onGPU(t, gputest.Config{Reverse: true}, "--input", stored, "--gpu-memory", "1500KiB")
		runBatchJob(t, program, 3, "1 completed, 2 damaged", args...).
			requireClusters(t, "cc-damaged/decompressed", "pbpb-small/decompressed", "cc-damaged-b0/decompressed")
	})
	t.Run("a time shift as a constant", func(t *testing.T) {
		_, args := onGPU(t, gputest.Config{RTC: true}, "--input", storeColumns(t, cctest.Columns(t, "cc-b0/cc")), "--set", "tpc-decompressor.time-shift=7.7")
		runBatchJob(t, program, 0, "tpc-decompressor ran on hip GPU", args...).requireClusters(t, "cc-b0/decompressed")
	})
}

func TestDecompressorOnAGPUFailsOnlyTheCorruptTimeframe(t *testing.T) {
	sound, corrupt := cctest.Columns(t, "tiny/cc"), cctest.Columns(t, "tiny/cc")
	corrupt.Residuals.RowDiff[5] = 200
	device := startDecompressor(t, gputest.Config{}, "hip")
	for _, columns := range []*tpcdata.Compressed{corrupt, sound} {
		got, err := device.Process(t.Context(), dpltest.In("TPC/COMPCLUSTERS", columns))
		cctest.Check(t, err)
		want := processOnce(t, decompressorDevice(), []string{"gpu=off"}, dpltest.In("TPC/COMPCLUSTERS", columns))
		if got.Failure != want.Failure || strings.Contains(got.Failure, "does not exist") != (columns == corrupt) {
			t.Errorf("the failure is %q, but on the CPU %q", got.Failure, want.Failure)
		}
		if columns == sound && !reflect.DeepEqual(decompressedRows(got), decompressedRows(want)) {
			t.Error("the clusters differ from the CPU's")
		}
	}
}

func TestDecompressorLeavesAGPUThatMiscounts(t *testing.T) {
	columns := dpltest.In("TPC/COMPCLUSTERS", cctest.Columns(t, "pp/cc"))
	// The self-test, if it is not remembered, has four timeframes.
	device := startDecompressor(t, gputest.Config{Wrong: "sum_rows", After: 4}, "auto")
	var notes []string
	for range 5 {
		result, err := device.Process(t.Context(), columns)
		cctest.Check(t, err)
		cctest.Same(t, decompressedRows(result), cctest.Clusters(t, "pp/decompressed"))
		notes = append(notes, result.Notes...)
	}
	clitest.Contains(t, strings.Join(notes, "\n"), "went on with the CPU")
}

func startDecompressor(t *testing.T, config gputest.Config, mode string) *dpltest.Device {
	t.Helper()
	byName := gputest.Options(t, config)
	byName["gpu"] = mode
	var options []string
	for name, value := range byName {
		options = append(options, name+"="+value)
	}
	device, err := dpltest.Start(t.Context(), decompressorDevice(), dpltest.Config{Options: options})
	cctest.Check(t, err)
	t.Cleanup(func() { cctest.Check(t, device.Close()) })
	return device
}
