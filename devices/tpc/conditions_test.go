package tpc

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/ccdbtest"
	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/ccdb/payloadtest"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

const dictionaryPath = "TPC/Calib/CTFDictionaryTree"

func uniformGain(t *testing.T, gain float32) []byte {
	object, err := (&calib.PadGain{Gain: slices.Repeat([]float32{gain}, calib.Pads)}).MarshalBinary()
	cctest.Check(t, err)
	return object
}

// runConditions returns those of a continuous run of 32 orbits at 12000 A.
func runConditions(t *testing.T) map[string][]byte {
	return map[string][]byte{
		payload.GRPECSPath: payloadtest.GRPECS(t, 32, uint32(ctf.TPC)), payload.GRPMagFieldPath: payloadtest.GRPMagField(t, 12000),
	}
}

func TestClustererFollowsItsConditions(t *testing.T) {
	conditions := runConditions(t)
	conditions[calib.PadGainPath] = uniformGain(t, 0.5)
	conditions[calib.PadMapPath] = payloadtest.File(t, calib.PadMapClass, geometry.SyntheticWiring().Channels())
	device, err := dpltest.Start(t.Context(), clustererDevice(), dpltest.Config{Conditions: conditions})
	cctest.Check(t, err)
	requireCharges := func(firstOrbit uint32, want ...uint16) {
		t.Helper()
		device.Next.FirstOrbit = firstOrbit
		result, err := device.Process(t.Context(), dpltest.In("TPC/RAWDATA", twoSamples(t, 4)))
		cctest.Check(t, err)
		if got := dpltest.Out[tpcdata.Clusters](result, "TPC/CLUSTERS").QMax; !slices.Equal(got, want) || (len(result.Damage) > 0) != (want == nil) {
			t.Errorf("the charges are %v, want %v; damage %q", got, want, result.Damage)
		}
	}
	requireCharges(7, 20, 40)
	device.SetCondition(calib.PadGainPath, uniformGain(t, 1))
	requireCharges(7, 10, 20)
	requireCharges(1<<32-20, 10, 20) // in the timeframe's 28th orbit
	device.SetCondition(payload.GRPECSPath, payloadtest.GRPECS(t, 16, uint32(ctf.TPC)))
	requireCharges(1<<32 - 20)
	device.SetCondition(payload.GRPECSPath, payloadtest.GRPECS(t, 16, 0)) // triggered
	requireCharges(7, 10, 20)
	requireCharges(5)
}

func TestClustererOptionsReplaceItsConditions(t *testing.T) {
	gain := filepath.Join(t.TempDir(), "gain")
	cctest.Check(t, os.WriteFile(gain, bytes.Repeat([]byte{0xfe, 0xff}, calib.Pads), 0o600))
	junk := map[string][]byte{calib.PadGainPath: {1}, calib.PadMapPath: {1}, payload.GRPECSPath: {1}}
	result, err := runClusterer(t, dpltest.Config{Options: []string{"gain=" + gain, "orbits=1", simulatorPadMap(t)}, Conditions: junk}, twoSamples(t, 4))
	cctest.Check(t, err)
	if got := dpltest.Out[tpcdata.Clusters](result, "TPC/CLUSTERS").QMax; !slices.Equal(got, []uint16{20, 40}) {
		t.Errorf("the charges are %v", got)
	}
}

// Both devices give a timeframe's columns their field and length: the reader only if the file lacks them.
func TestFieldAndLengthComeFromOptionsOrElseConditions(t *testing.T) {
	old := "input=" + storeCTF(t, func(c *ctf.Coded) { c.Bz, c.MaxTimeBin = tpcdata.NotRecorded, tpcdata.NotRecorded })
	with := func(path string, object []byte) map[string][]byte {
		conditions := runConditions(t)
		conditions[path] = object
		maps.DeleteFunc(conditions, func(_ string, object []byte) bool { return object == nil })
		return conditions
	}
	for _, c := range []struct {
		options    string
		conditions map[string][]byte
		want       string
	}{
		{"", runConditions(t), "2.002672 14257"},
		{"bz=-1", with(payload.GRPMagFieldPath, nil), "-1 14257"},
		{"orbits=2", with(payload.GRPECSPath, nil), "2.002672 892"},
		{"triggered=true", with(payload.GRPECSPath, nil), "2.002672 0"},
		{"", with(payload.GRPECSPath, payloadtest.GRPECS(t, 32, 0)), "2.002672 0"},
		{"triggered=false", with(payload.GRPECSPath, payloadtest.GRPECS(t, 32, 0)), "2.002672 14257"},
		{"", with(payload.GRPECSPath, payloadtest.GRPECS(t, 257, 2)), "257 orbits"},
		{"", with(payload.GRPECSPath, refdata.Read(t, "ccdb/snapshot/GLO/Config/GRPECS/snapshot.root")), "describes run 300000"},
		{"", with(payload.GRPMagFieldPath, nil), payload.GRPMagFieldPath},
		{"", with(payload.GRPMagFieldPath, uniformGain(t, 1)), "wrong type"},
	} {
		describe := func(result *dpltest.Result, err error) string {
			if err != nil {
				return err.Error()
			}
			return fmt.Sprint(compressedOf(result).Bz, compressedOf(result).MaxTimeBin)
		}
		config := dpltest.Config{Options: strings.Fields(c.options), Conditions: c.conditions}
		compressor, err := dpltest.Start(t.Context(), compressorDevice(), config)
		cctest.Check(t, err)
		compressed := describe(compressor.Process(t.Context(), dpltest.In("TPC/CLUSTERS", &tpcdata.Clusters{})))
		config.Options = append(config.Options, old)
		results, err := readCTFs(t, config)
		if read := describe(results[0], err); !strings.Contains(compressed, c.want) || !strings.Contains(read, c.want) {
			t.Errorf("%q: the compressor gives %q and the reader %q, want %q", c.options, compressed, read, c.want)
		}
	}
}

func TestWhatACTFRecordsNeedsNoCondition(t *testing.T) {
	junk := map[string][]byte{payload.GRPMagFieldPath: {1}, payload.GRPECSPath: {1}, dictionaryPath: {1}}
	results, err := readCTFs(t, dpltest.Config{Options: []string{"input=" + storeCTF(t, nil)}, Conditions: junk})
	cctest.Check(t, err)
	if c := compressedOf(results[0]); c.Bz != -5.00668 || c.MaxTimeBin != 892 {
		t.Errorf("the field is %v and the length %d", c.Bz, c.MaxTimeBin)
	}
}

func TestWorkflowsWithConditions(t *testing.T) {
	program, snapshot := clitest.Driftline(t), refdata.Path(t, "ccdb/snapshot")
	raw, tables := refdata.Path(t, "tpc/pbpb-small/zs4.tf.zst"), refdata.Path(t, "tpc/wiring")

	t.Run("the production gains give O2's clusters", func(t *testing.T) {
		runBatchJob(t, program, 0, "", "tpc-clusters", "--input", raw, "--pad-map", tables, "--ccdb", snapshot).requireClusters(t, "krypton/clusters")
	})
	t.Run("a CTF records field and length from conditions", func(t *testing.T) {
		stored := runBatchJob(t, program, 0, "", "tpc-sync", "--input", raw, "--pad-map", tables, "--ccdb", snapshot)
		runBatchJob(t, program, 0, "", "tpc-decode", "--input", stored.output, "--bz=-5.00668", "--orbits=128").requireClusters(t, "krypton/clusters")
	})
	t.Run("wiring and dictionary from a server", func(t *testing.T) {
		padMap := filepath.Join(t.TempDir(), "pad-map.root")
		cctest.Check(t, exec.CommandContext(t.Context(), program, "pad-map", tables, padMap).Run())
		server := ccdbtest.Start(t)
		for path, object := range map[string][]byte{
			calib.PadMapPath: refdata.ReadFile(t, padMap), calib.PadGainPath: uniformGain(t, 1),
			dictionaryPath:         refdata.Read(t, "ctf/dict_split_vector.root"),
			payload.OrbitResetPath: payloadtest.File(t, "vector<Long64_t>", []int64{0}),
		} {
			server.Put(ccdb.Object{Path: path}, object)
		}
		runBatchJob(t, program, 0, "", "tpc-clusters", "--input", raw, "--orbits=1", "--ccdb", server.URL).requireClusters(t, "pbpb-small/clusters")
		runBatchJob(t, program, 0, "", "tpc-decode", "--input", refdata.Path(t, "ctf/o2_ctf_ans01_split_ext.root"), "--ccdb", server.URL).
			requireClusters(t, "tiny/decompressed", "pp/decompressed", "pbpb-small/decompressed")
		runBatchJob(t, program, 3, "time stamp 1700000001", "tpc-decode", "--input", refdata.Path(t, "ctf/o2_ctf_ans10_comb_ext.root"), "--ccdb", server.URL)
	})
}
