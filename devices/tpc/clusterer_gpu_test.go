package tpc

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/raw/rawdata"
	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

func TestClusterWorkflowsOnAGPU(t *testing.T) {
	program := clitest.Driftline(t)
	onGPU := func(t *testing.T, config gputest.Config, input string, args ...string) (*gputest.StandIn, []string) {
		standIn := gputest.New(t, config)
		common := []string{"tpc-clusters", "--input", refdata.Path(t, "tpc/"+input+".tf.zst"), "--pad-map", refdata.Path(t, "tpc/wiring")}
		return standIn, slices.Concat(common, args, gputest.AsFlags(standIn.Options(config)))
	}
	t.Run("two cards", func(t *testing.T) {
		standIn, args := onGPU(t, gputest.Config{GPUs: 2, Wave: 32}, "pbpb-small/zs4", "--loop", "3", "--pipeline", "tpc-clusterer:2")
		runBatchJob(t, program, 0, "tpc-clusterer ran on hip GPU", args...).requireClusters(t, slices.Repeat([]string{"pbpb-small/clusters"}, 3)...)
		if len(standIn.Journal("load on GPU 0")) != 1 || len(standIn.Journal("load on GPU 1")) != 1 || len(standIn.Journal("register")) == 0 {
			t.Errorf("the replicas did %v and %v", standIn.Journal("load"), standIn.Journal("register"))
		}
	})
	t.Run("lost blocks, in pieces and with constants", func(t *testing.T) {
		_, args := onGPU(t, gputest.Config{Reverse: true, RTC: true}, "lost-pages/zs4", "--gpu-memory", "12MiB")
		runBatchJob(t, program, 3, "block dropped", args...).requireClusters(t, "lost-pages/clusters")
	})
}

func startClusterer(t *testing.T, standIn *gputest.StandIn, mode string) *dpltest.Device {
	t.Helper()
	byName := standIn.Options(gputest.Config{})
	byName["gpu"] = mode
	options, conditions := []string{simulatorPadMap(t)}, runConditions(t)
	for name, value := range byName {
		options = append(options, name+"="+value)
	}
	conditions[calib.PadGainPath] = uniformGain(t, 0.5)
	device, err := dpltest.Start(t.Context(), clustererDevice(), dpltest.Config{Options: options, Conditions: conditions})
	cctest.Check(t, err)
	t.Cleanup(func() { cctest.Check(t, device.Close()) })
	return device
}

// clustered returns all that a clusterer makes of a timeframe, and its notes.
func clustered(t *testing.T, device *dpltest.Device, raw *rawdata.Blocks) (all []any, notes string) {
	t.Helper()
	device.Next.FirstOrbit = 7
	result, err := device.Process(t.Context(), dpltest.In("TPC/RAWDATA", raw))
	cctest.Check(t, err)
	return []any{
		*dpltest.Out[tpcdata.Clusters](result, "TPC/CLUSTERS"), *dpltest.Out[tpcdata.Digits](result, "TPC/DIGITS"),
		result.Triggers, result.Damage, result.Counts["clusters"],
	}, fmt.Sprint(result.Notes)
}

func TestClustererKeepsItsGPUOverRunsAndConditions(t *testing.T) {
	standIn := gputest.New(t, gputest.Config{})
	onGPU, onCPU := startClusterer(t, standIn, "hip"), startClusterer(t, standIn, "off")
	miscounted := twoSamples(t, 2)
	miscounted.Payload.Values[70]++
	for i, raw := range []*rawdata.Blocks{twoSamples(t, 4), miscounted, twoSamples(t, 3)} {
		got, notes := clustered(t, onGPU, raw)
		if want, _ := clustered(t, onCPU, raw); !reflect.DeepEqual(got, want) || !strings.Contains(notes, "ran on hip GPU") {
			t.Errorf("run %d gives %+v with the notes %s, but on the CPU %+v", i, got, notes, want)
		}
		for _, device := range []*dpltest.Device{onGPU, onCPU} {
			device.SetCondition(calib.PadGainPath, uniformGain(t, float32(i+1)*0.7))
			cctest.Check(t, device.StartRun(t.Context(), dpl.Run{}))
		}
	}
	if loads := standIn.Journal("load"); len(loads) != 1 {
		t.Errorf("the device did %v", loads)
	}
}

func TestClustererLeavesABrokenGPU(t *testing.T) {
	// The self-test, if it is not remembered, has six pieces.
	const sound = 6
	standIn := gputest.New(t, gputest.Config{Fault: "gather_digits", After: sound})
	device, raw := startClusterer(t, standIn, "auto"), twoSamples(t, 4)
	want, allNotes := clustered(t, startClusterer(t, standIn, "off"), raw)
	for range sound + 2 {
		got, notes := clustered(t, device, raw)
		if allNotes += notes; !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	clitest.Contains(t, allNotes, "went on with the CPU")
}
