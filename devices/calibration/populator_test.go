package calibration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/ccdbtest"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/ccdb/spool"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/outfile"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func result(path string, from int64) Object {
	return Object{Path: path, Class: "vector<int>", Run: 7, From: from, Until: 100, Body: fmt.Append(nil, path, from)}
}

func startPopulator(t *testing.T, run dpl.Run, objects []Object, options ...string) *dpltest.Device {
	t.Helper()
	device, err := dpltest.Start(t.Context(), populatorDevice(), dpltest.Config{Options: options, Run: run})
	check(t, err)
	t.Cleanup(func() { check(t, device.Close()) })
	table, err := tableOf(objects...)
	check(t, err)
	_, err = device.Summary(t.Context(), dpltest.In("CLP/TEST,summary", table))
	check(t, err)
	return device
}

func batchRun(dir string) dpl.Run { return dpl.Run{Output: outfile.Folder{Dir: dir}} }

// populate makes a whole run, and returns its notes and its error as text.
func populate(t *testing.T, run dpl.Run, objects []Object, options ...string) string {
	t.Helper()
	finished, err := startPopulator(t, run, objects, options...).Finish(t.Context())
	return fmt.Sprint(finished.Notes, finished.Counts, err)
}

func spooled(dir string) []string {
	files, _ := filepath.Glob(filepath.Join(dir, spoolFolder, "*"))
	return files
}

// requireStored compares the validities of a path's objects, the oldest first.
func requireStored(t *testing.T, server *ccdbtest.Server, path, want string) {
	t.Helper()
	var got []string
	for _, object := range slices.Backward(server.Objects(path)) {
		got = append(got, fmt.Sprint(object.From, "-", object.Until))
	}
	if fmt.Sprint(got) != want {
		t.Errorf("%s has %v, want %s", path, got, want)
	}
}

func TestPopulatorUploadsOnceAndInOrderThoughRepliesAreLost(t *testing.T) {
	server, dir := ccdbtest.Start(t), t.TempDir()
	server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost {
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
	clitest.Contains(t, populate(t, batchRun(dir), []Object{result("a", 3), result("a", 1), result("a", 2)}, "upload="+server.URL), "ccdb_objects_uploaded:3] <nil>")
	requireStored(t, server, "a", "[3-100 1-100 2-100]")
	if got := server.Objects("a")[0].Metadata; got[ccdb.KeyRun] != "7" || got[ccdb.KeyType] != "vector<int>" || spooled(dir) != nil {
		t.Errorf("the metadata is %v, and the spool has %v", got, spooled(dir))
	}
}

func TestRefusedObjectsFailTheJobAndAreSentByTheNext(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusInternalServerError} {
		server, other, dir := ccdbtest.Start(t), ccdbtest.Start(t), t.TempDir()
		controlled := func(number uint32) dpl.Run {
			return dpl.Run{Number: number, Output: outfile.Folder{Dir: filepath.Join(dir, fmt.Sprint(number))}}
		}
		server.SetFault(ccdbtest.Status(status))
		failure := populate(t, controlled(1), []Object{result("a", 1), result("a", 2)}, "upload="+server.URL, "patience=1s")
		if len(spooled(dir)) != 4 {
			t.Fatalf("the spool has %v", spooled(dir))
		}
		clitest.Contains(t, failure, fmt.Sprint("answered ", status), server.URL, "kept as "+spooled(dir)[1])

		server.SetFault(nil)
		clitest.Contains(t, populate(t, controlled(2), nil, "upload="+other.URL), "2 calibration objects not meant for "+other.URL)
		requireStored(t, other, "a", "[]")
		clitest.Contains(t, populate(t, controlled(3), []Object{result("a", 3)}, "upload="+server.URL), "<nil>")
		requireStored(t, server, "a", "[1-100 2-100 3-100]")
	}
}

func TestObjectsOfAReplayAreNeverUploadedUnasked(t *testing.T) {
	server, dir := ccdbtest.Start(t), t.TempDir()
	clitest.Contains(t, populate(t, batchRun(dir), []Object{result("a", 1)}), "no --ccdb-upload", "<nil>")
	clitest.Contains(t, populate(t, batchRun(dir), []Object{result("a", 2)}, "upload="+server.URL), "1 calibration object not meant for")
	requireStored(t, server, "a", "[2-100]")
	clitest.Contains(t, command(t, 0, "send", "--ccdb", server.URL, filepath.Join(dir, spoolFolder)), "Stored a")
	requireStored(t, server, "a", "[2-100 1-100]")
}

func TestDamagedObjectHoldsUpOnlyItsPath(t *testing.T) {
	server, dir := ccdbtest.Start(t), t.TempDir()
	server.SetFault(ccdbtest.Status(http.StatusForbidden))
	populate(t, batchRun(dir), []Object{result("a", 1), result("a", 2), result("b", 1)}, "upload="+server.URL)
	check(t, os.WriteFile(spooled(dir)[1], []byte("a9"), 0o666))
	server.SetFault(nil)
	clitest.Contains(t, populate(t, batchRun(dir), nil, "upload="+server.URL), "corrupt", spooled(dir)[1])
	requireStored(t, server, "a", "[]")
	requireStored(t, server, "b", "[1-100]")
}

func TestPopulatorWaitsOutAnOutageWithoutHoldingUpCalls(t *testing.T) {
	server := ccdbtest.Start(t)
	var refused atomic.Int32
	server.SetFault(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		refused.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	device := startPopulator(t, batchRun(t.TempDir()), []Object{result("a", 1)}, "upload="+server.URL)
	clitest.Until(t, "retries", func() bool { return refused.Load() >= 3 })
	server.SetFault(nil)
	_, err := device.Finish(t.Context())
	check(t, err)
	requireStored(t, server, "a", "[1-100]")
}

func TestAdjustableObjectsEndTheirPredecessor(t *testing.T) {
	server, marked := ccdbtest.Start(t), map[string]string{spool.KeyAdjustable: "true"}
	server.Put(ccdb.Object{Path: "a", Until: 100, Metadata: map[string]string{spool.KeyAdjustable: "true", "default": "true"}}, nil)
	objects := []Object{result("a", 10), result("a", 20), result("a", 30)}
	objects[0].Metadata, objects[1].Metadata = marked, marked
	clitest.Contains(t, populate(t, batchRun(t.TempDir()), objects, "upload="+server.URL), "<nil>")
	requireStored(t, server, "a", "[0-100 10-20 20-100 30-100]")
}

func TestPopulatorRefusals(t *testing.T) {
	for want, option := range map[string]string{"--output or --ccdb-spool": "patience=1s", "one server": "upload=" + t.TempDir(), "above 0": "patience=0s"} {
		_, err := dpltest.Start(t.Context(), populatorDevice(), dpltest.Config{Options: []string{option}})
		clitest.Contains(t, fmt.Sprint(err), want)
	}
	_, err := tableOf(result("../a", 1))
	clitest.Contains(t, fmt.Sprint(err), "invalid path")
}
