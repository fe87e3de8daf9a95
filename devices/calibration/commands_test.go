package calibration

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/ccdbtest"
	"github.com/driftline-dpl/driftline/internal/ccdb/payloadtest"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// command runs "driftline ccdb", which must exit with that status, and returns all that it printed.
func command(t *testing.T, status int, args ...string) string {
	t.Helper()
	process := exec.CommandContext(t.Context(), clitest.Driftline(t), append([]string{"ccdb"}, args...)...)
	output, _ := process.CombinedOutput()
	if process.ProcessState.ExitCode() != status {
		t.Fatalf("%q: %v, want status %d: %s", args, process.ProcessState, status, output)
	}
	return string(output)
}

// serve starts a server, and returns its URL and a function that kills it.
func serve(t *testing.T, dir string, args ...string) (url string, kill func()) {
	process := exec.Command(clitest.Driftline(t), append([]string{"ccdb", "serve", "--dir", dir, "--listen", ":0"}, args...)...)
	output, err := process.StdoutPipe()
	check(t, err)
	check(t, process.Start())
	kill = func() {
		_ = process.Process.Kill()
		_ = process.Wait()
	}
	t.Cleanup(kill)
	line, err := bufio.NewReader(output).ReadString('\n')
	if url = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(line); url == "" {
		t.Fatalf("the server said %q, %v", line, err)
	}
	return url, kill
}

func writeFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "field.root")
	check(t, os.WriteFile(path, content, 0o666))
	return path
}

func TestCommands(t *testing.T) {
	const path = "GLO/Config/GRPMagField"
	store, work, body := t.TempDir(), t.TempDir(), payloadtest.GRPMagField(t, 30000)
	url, _ := serve(t, store)
	server, token, file := "--ccdb="+url, "--ccdb-token-file="+filepath.Join(store, tokenName), writeFile(t, body)
	if info, err := os.Stat(filepath.Join(store, tokenName)); err != nil || info.Mode() != 0o600 {
		t.Errorf("the token's file: %v, %v", info, err)
	}
	got, snapshot := filepath.Join(work, "got.root"), filepath.Join(work, "snapshot")
	put := func(file string, more ...string) []string {
		return append([]string{"put", server, "/" + path + "/", file, "--from=2024-11-06", "--until=2024-11-07T01:00:00+01:00"}, more...)
	}
	for _, step := range []struct {
		status int
		want   string
		args   []string
	}{
		{1, "403 Forbidden: writing needs the server's token", put(file)},
		{1, "cut off", put(writeFile(t, body[:len(body)-1]), token)},
		{1, "empty", put(writeFile(t, nil), token)},
		{2, `invalid metadata key "a b"`, put(file, token, "--meta=a b=c")},
		{2, "invalid validity", put(file, token, "--until=5")},
		{2, "is not a time", put(file, token, "--from=06/11/2024")},
		{0, "valid from 2024-11-06T00:00:00Z until 2024-11-07T00:00:00Z", put(file, token, "--meta= runNumber = 7", "--meta=comment=a, b")},
		{0, "GLO/\n", []string{"ls", server}},
		{0, `ObjectType=o2::parameters::GRPMagField comment="a, b" runNumber=7`, []string{"ls", server, "GLO/%"}},
		{1, "has no object TPC", []string{"ls", server, "TPC"}},
		{1, url + " has no object " + path + " at time 1730937600000", []string{"get", server, path, "--time=2024-11-07", "-o", got}},
		{0, "got.root is " + path, []string{"get", server, path, "--time=1730937599999", "--meta=runNumber=7", "-o", got}},
		{2, "--overwrite", []string{"get", server, path, "--time=2024-11-06", "-o", got}},
		{1, "has no object TPC/None", []string{"snapshot", server, "TPC/None", "GLO/.*", "--time=2024-11-06", "-o", snapshot}},
		{0, string(body), []string{"get", "--ccdb", snapshot, path, "--time=2024-11-06", "-o", "-"}},
		{1, "the snapshot is valid only from", []string{"get", "--ccdb", snapshot, path, "-o", "-"}},
		{0, `"from":1730851200000`, []string{"ls", "--ccdb", snapshot, path, "--json"}},
		{2, "in use by another server", []string{"serve", "--dir", store, "--listen=0"}},
		{2, "--ccdb", []string{"ls"}},
	} {
		clitest.Contains(t, command(t, step.status, step.args...), step.want)
	}
	if !bytes.Equal(refdata.ReadFile(t, got), body) {
		t.Error("the download differs from the upload")
	}
}

func TestAcknowledgedUploadsSurviveKill(t *testing.T) {
	dir, bodyOf := t.TempDir(), func(from int64) string { return strings.Repeat(fmt.Sprintf("%8d", from), 1<<13) }
	var acknowledged sync.Map
	for round := range int64(5) {
		url, kill := serve(t, dir, "--allow-write=127.0.0.1")
		client, done := ccdbtest.Client(t, url, ccdb.Config{Patience: -1}), make(chan struct{}, 1<<16)
		var writers sync.WaitGroup
		for writer := range int64(4) {
			writers.Go(func() {
				for from := 1e6*round + 1e5*writer; ; from++ {
					body := bodyOf(from)
					stored, err := client.Upload(t.Context(), ccdb.Object{Path: "a", From: from, Until: from + 1, Size: int64(len(body))}, strings.NewReader(body))
					if err != nil {
						return
					}
					acknowledged.Store(stored.ID, true)
					done <- struct{}{}
				}
			})
		}
		clitest.Until(t, "uploads", func() bool { return len(done) > 8 })
		kill()
		writers.Wait()
	}
	url, _ := serve(t, dir)
	client := ccdbtest.Client(t, url, ccdb.Config{})
	listing, err := client.List(t.Context(), ccdb.ListQuery{Query: ccdb.Query{Path: "a", Time: ccdb.AnyTime}})
	check(t, err)
	for _, object := range listing.Objects {
		answer, err := client.Lookup(t.Context(), ccdb.Query{Path: "a", Time: object.From}, nil)
		check(t, err)
		if body, err := client.Read(t.Context(), answer); err != nil || string(body) != bodyOf(object.From) {
			t.Errorf("object %s is torn: %v", object.ID, err)
		}
		acknowledged.Delete(object.ID)
	}
	for id := range acknowledged.Range {
		t.Errorf("object %s is lost", id)
	}
	bodies, _ := filepath.Glob(dir + "/objects/*/*")
	if pending, _ := filepath.Glob(dir + "/pending/*"); len(bodies) != len(listing.Objects) || pending != nil {
		t.Errorf("%d objects have %d bodies, and %v is left", len(listing.Objects), len(bodies), pending)
	}
}

func TestTokenFilesAsPeopleSaveThem(t *testing.T) {
	for content, want := range map[string]string{
		"secret": "secret", "\ufeff\r\n secret \r\n\r\n": "secret", "\xff\xfes\x00e\x00\r\x00\n\x00": "se", "": "", "two words": "", "a\nb": "", strings.Repeat("a", 1<<20): "",
	} {
		if got, err := readToken(writeFile(t, []byte(content))); got != want || (err == nil) != (want != "") {
			t.Errorf("%.20q gives %q, %v", content, got, err)
		}
	}
}
