package arrowio

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/outfile"
)

func startWriter(t testing.TB, config dpltest.Config) *dpltest.Device {
	t.Helper()
	device, err := dpltest.Start(background, writerDevice, config)
	check(t, err)
	t.Cleanup(func() { check(t, device.Close()) })
	return device
}

func process(t testing.TB, device *dpltest.Device, values ...dpltest.Value) *dpltest.Result {
	t.Helper()
	result, err := device.Process(background, values...)
	check(t, err)
	return result
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got := names(t, dir); !slices.Equal(got, want) {
		t.Errorf("the folder has %q, want %q", got, want)
	}
}

func TestFilesRotateAtSyncsAndBySize(t *testing.T) {
	dir := t.TempDir()
	device := startWriter(t, writerConfig(outfile.Folder{Dir: dir}, clusters(0), "file-size=10kB"))
	check(t, device.Sync(background))
	if result := process(t, device, clusters(3)); !result.Unsynced {
		t.Error("a timeframe in an unfinished file counts as safe")
	}
	wantFiles(t, dir, "clusters-000001.arrow.part")
	check(t, errors.Join(device.Sync(background), device.Sync(background)))
	wantFiles(t, dir, "clusters-000001.arrow")
	if result := process(t, device, clusters(1000)); !result.Synced || result.Unsynced {
		t.Error("a full file was not reported as safe")
	}
	_, err := device.Finish(background)
	check(t, err)
	wantFiles(t, dir, "clusters-000001.arrow", "clusters-000002.arrow")
}

func TestEmptyResultGivesFiles(t *testing.T) {
	dir := t.TempDir()
	save(t, writerConfig(outfile.Folder{Dir: dir, Node: "n1"}, dpltest.In("TST/RICH", &rich{}), "name=my-data"))
	wantFiles(t, dir, "my-data-n1-000001.arrow", "my-data.tables/extra-n1-000001.arrow", "my-data.tables/scalars-n1-000001.arrow", "timeframes-n1-000001.arrow")
	file, err := readFooter(filepath.Join(dir, "my-data-n1-000001.arrow"))
	if err != nil || !file.schema.HasField("energy") {
		t.Errorf("got %v, %v", file.schema, err)
	}
}

func TestEarlierFilesAreKeptUnlessOverwriting(t *testing.T) {
	dir := saveClusters(t, 1, 2)
	config := writerConfig(outfile.Folder{Dir: dir}, clusters(0))
	_, err := dpltest.Start(background, writerDevice, config)
	wantError(t, err, "clusters-000001.arrow is there from an earlier run")

	config.Run.Restarted, config.Run.Output.Overwrite = true, true
	save(t, config, []dpltest.Value{clusters(1)})
	wantFiles(t, dir, "clusters-000001.arrow", "clusters-000002.arrow", "clusters-000003.arrow", "timeframes-000001.arrow")

	config.Run.Restarted = false
	save(t, config)
	wantFiles(t, dir, "clusters-000001.arrow", "timeframes-000001.arrow")
}

func TestWriterRefusals(t *testing.T) {
	folder := outfile.Folder{Dir: t.TempDir()}
	startWriter(t, writerConfig(folder, clusters(0)))
	replicated, clashing := writerConfig(folder, clusters(0)), writerConfig(folder, clusters(0))
	replicated.Replicas, clashing.Wired = 2, append(clashing.Wired, dpltest.In("ITS/CLUSTERS", &rich{}))
	for want, config := range map[string]dpltest.Config{
		"another writer":       writerConfig(folder, clusters(0)),
		"give --output":        writerConfig(outfile.Folder{}, clusters(0)),
		"no name for files":    writerConfig(folder, clusters(0), "name=../up"),
		"table of timeframes":  writerConfig(folder, dpltest.In("TST/TIMEFRAMES", &rich{})),
		"not a size":           writerConfig(folder, clusters(0), "file-size=big"),
		"has a field tf":       writerConfig(folder, dpltest.In("TST/A", &struct{ TF []uint8 }{})),
		"neither columns":      writerConfig(folder, dpltest.In("TST/A", &struct{}{})),
		"cannot be replicated": replicated,
		"would both go to":     clashing,
	} {
		_, err := dpltest.Start(background, writerDevice, config)
		wantError(t, err, want)
	}
	wantFiles(t, folder.Dir, "clusters-000001.arrow.part")
}

func TestRecoverRemovesOnlyFilesOfDeadWriters(t *testing.T) {
	dir := t.TempDir()
	config := writerConfig(outfile.Folder{Dir: dir}, clusters(0))
	startWriter(t, config)
	check(t, os.Mkdir(filepath.Join(dir, "dead.tables"), 0o777))
	for _, name := range []string{"dead-000001.arrow", "dead-000002.arrow.part", "dead.tables/hits-000002.arrow.part", "mine.arrow.part", "timeframes-000001.arrow.part"} {
		check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o666))
	}
	check(t, dpltest.Recover(writerDevice, config))
	wantFiles(t, dir, "clusters-000001.arrow.part", "dead-000001.arrow", "mine.arrow.part", "timeframes-000001.arrow.part")
}

func TestFileIsNeverCommittedAfterAFailedWrite(t *testing.T) {
	dir := t.TempDir()
	device, large := startWriter(t, writerConfig(outfile.Folder{Dir: dir}, clusters(0))), clusters(300_000)
	var limit unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
	check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 20, Max: limit.Max}))
	_, err := device.Process(background, large)
	check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &limit))
	wantError(t, err, "clusters-000001.arrow.part: file too large")
	wantError(t, device.Sync(background), "file too large")
	wantFiles(t, dir, "clusters-000001.arrow.part")
}

// BenchmarkWriter reports the process's CPU time, most of which is the kernel's.
func BenchmarkWriter(b *testing.B) {
	for _, c := range []struct {
		rows   int
		direct bool
	}{{1000, true}, {4_000_000, true}, {4_000_000, false}} {
		rows := c.rows
		b.Run(fmt.Sprintf("rows=%d/direct=%v", rows, c.direct), func(b *testing.B) {
			data := benchmarkData(b, rows)
			s := newSink(port.Output{Descriptor: "TPC/CLUSTERS", Schema: data.Schema}, "clusters", &dpl.Run{Output: outfile.Folder{Dir: b.TempDir()}}, c.direct)
			check(b, s.start())
			before := cpuTime(b)
			for b.Loop() {
				check(b, s.write(1, data))
			}
			check(b, s.commit())
			b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N*rows), "cpu-ns/cluster")
		})
	}
}

func benchmarkData(b *testing.B, rows int) *dpl.Data {
	device, err := port.Unseal(dpl.Define[clusterSource]("source", "")).New(nil)
	check(b, err)
	data := &dpl.Data{Layout: port.NewLayout(device.Description().Outputs[0].Schema), Lengths: []int{rows}}
	for _, buffer := range data.Buffers {
		data.Bytes = append(data.Bytes, slices.Repeat([]byte{1}, buffer.Bytes(data.Lengths)))
	}
	return data
}

type clusterSource struct{ Out dpl.Output[tpcdata.Clusters] }

func (clusterSource) Process(context.Context, *dpl.Timeframe) error { return dpl.ErrEndOfStream }

func cpuTime(b *testing.B) int64 {
	var usage unix.Rusage
	check(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}
