package ctf

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

func files(tb testing.TB, dir, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	check(tb, err)
	return paths
}

// stored decodes all files of a folder, which must be whole, and returns the counters in each.
func stored(t *testing.T, dir string) (counters [][]uint32) {
	t.Helper()
	for _, path := range files(t, dir, "*.root") {
		r := open(t, refdata.ReadFile(t, path))
		check(t, r.Damage())
		var inFile []uint32
		for number := range r.Entries() {
			e, got, err := decode(r, number)
			check(t, err)
			requireEqual(t, got, sample(e.Size.Attached, uint64(e.Counter)))
			inFile = append(inFile, e.Counter)
		}
		counters = append(counters, inFile)
	}
	return counters
}

func requireStored(t *testing.T, dir, want string) {
	t.Helper()
	if got := fmt.Sprint(stored(t, dir)); got != want || len(files(t, dir, "*.part")) > 0 {
		t.Fatalf("the files hold %s, want %s: %v", got, want, files(t, dir, "*"))
	}
}

func write(t *testing.T, w *Writer, counters ...int) {
	t.Helper()
	for _, counter := range counters {
		_, err := w.Write(encode(t, counter, sample(1000, uint64(counter))))
		check(t, err)
	}
}

func TestRotates(t *testing.T) {
	w := newWriter(t.TempDir())
	w.MaxTimeframes = 2
	write(t, w, 1, 2, 3, 4, 5)
	requireStoredAfterClose := func(want string) { t.Helper(); check(t, w.Close()); requireStored(t, w.Folder.Dir, want) }
	requireStoredAfterClose("[[1 2] [3 4] [5]]")

	w = newWriter(t.TempDir())
	w.MaxBytes = 280_000
	write(t, w, 1, 2, 3, 4, 5)
	requireStoredAfterClose("[[1 2 3] [4 5]]")

	w = newWriter(t.TempDir())
	write(t, w, 1)
	nextRun := encode(t, 2, sample(10, 2))
	nextRun.Run++
	if synced, err := w.Write(nextRun); !synced || err != nil {
		t.Errorf("synced %v, %v", synced, err)
	}
	requireStoredAfterClose("[[1] [2]]")
}

func TestOverwritesOnlyIfAsked(t *testing.T) {
	dir := t.TempDir()
	w := newWriter(dir)
	w.MaxTimeframes = 2
	write(t, w, 1, 2, 1, 3)
	if _, err := newWriter(dir).Write(encode(t, 1, sample(10, 1))); err == nil || !strings.Contains(err.Error(), "--overwrite") {
		t.Errorf("got %v", err)
	}
	requireStored(t, dir, "[[1 2] [1 3]]")
	w = newWriter(dir)
	w.Folder.Overwrite = true
	write(t, w, 1, 4)
	check(t, w.Close())
	requireStored(t, dir, "[[1 4] [1 3]]")
}

func TestDoneRecord(t *testing.T) {
	w := newWriter(filepath.Join(t.TempDir(), "a [b]"))
	w.Host, w.Done = "../a node", DoneRecords{Dir: t.TempDir(), Period: "LHC24a", Type: "raw"}
	check(t, w.Prepare())
	write(t, w, 1, 2)
	check(t, w.Close())
	const name = "o2_ctf_run00553185_orbit0000000032_tf0000000001_..-a-node.root"
	path, record := filepath.Join(w.Folder.Dir, name), filepath.Join(w.Done.Dir, name+".done")
	want := fmt.Sprintf("LHCPeriod: LHC24a\nrun: 553185\nlurl: %s\ntype: raw\nsize: %d\ndet_composition: TPC\nTFOrbits: 32,64\n",
		path, len(refdata.ReadFile(t, path)))
	requireRecord := func() {
		t.Helper()
		if got := regexp.MustCompile(`ctime: \d{13}\n`).ReplaceAll(refdata.ReadFile(t, record), nil); string(got) != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	requireRecord()

	// A crash between the two renames, and one before both.
	for _, unfinished := range [][]string{{record}, {record, path}} {
		for _, name := range unfinished {
			check(t, os.Rename(name, name+".part"))
		}
		_, err := w.Recover()
		check(t, err)
		requireRecord()
	}
	if err := (&DoneRecords{Dir: "x", Period: "a\nrun: 1"}).check("."); err == nil {
		t.Error("a period with a line break was taken")
	}
}

func TestRecoveryKeepsTheSyncedTimeframes(t *testing.T) {
	w := newWriter(t.TempDir())
	write(t, w, 1, 2)
	check(t, w.Sync())
	write(t, w, 3)
	if paths, err := newWriter(w.Folder.Dir).Recover(); paths != nil || err != nil {
		t.Fatalf("took the file of a living writer: %v, %v", paths, err)
	}
	check(t, w.file.Close())
	part := w.file.Name()
	data := refdata.ReadFile(t, part)
	if r := open(t, data); !errors.Is(r.Damage(), rootio.ErrUnclosed) || r.Entries() != 3 {
		t.Errorf("%d entries, damage %v", r.Entries(), r.Damage())
	}

	check(t, os.WriteFile(part, data[:30_000], 0o666))
	if _, err := w.Recover(); !errors.Is(err, rootio.ErrCorrupt) || len(refdata.ReadFile(t, part)) != 30_000 {
		t.Errorf("a file that has lost synced bytes: %v", err)
	}
	check(t, os.WriteFile(part, data, 0o666))
	paths, err := w.Recover()
	if err != nil || len(paths) != 1 {
		t.Fatal(paths, err)
	}
	requireStored(t, w.Folder.Dir, "[[1 2]]")
}

func TestRecoveryDropsAFileThatWasNeverSynced(t *testing.T) {
	for _, size := range []int64{0, 50, 1000, 1 << 20} {
		w := newWriter(t.TempDir())
		write(t, w, 1)
		check(t, errors.Join(w.file.Truncate(size), w.file.Close()))
		_, err := w.Recover()
		check(t, err)
		requireStored(t, w.Folder.Dir, "[]")
	}
}

// TestMain makes the test binary a writer that runs until it is killed or fails, and that
// prints the counter of each timeframe that is safe.
func TestMain(m *testing.M) {
	dir := os.Getenv("CTF_TEST_WRITE_TO")
	if dir == "" {
		os.Exit(m.Run())
	}
	w := newWriter(dir)
	w.MaxTimeframes, w.Done = 7, DoneRecords{Dir: dir, Period: "test"}
	var err error
	if limit, _ := strconv.ParseUint(os.Getenv("CTF_TEST_FILE_LIMIT"), 10, 64); limit > 0 {
		signal.Ignore(syscall.SIGXFSZ)
		err = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: limit})
	}
	var coded Coded
	for counter := 1; err == nil; counter++ {
		if err = coded.Encode(header(counter), sample(1000, uint64(counter)), 1); err == nil {
			_, err = w.Write(&coded)
		}
		if err == nil && counter%2 == 0 && w.Sync() == nil {
			fmt.Println(counter)
		}
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

func writerProcess(t *testing.T, dir string, fileLimit int) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "CTF_TEST_WRITE_TO="+dir, fmt.Sprint("CTF_TEST_FILE_LIMIT=", fileLimit))
	return cmd
}

func TestKilledWriterLosesNoSyncedTimeframe(t *testing.T) {
	for round := range 20 {
		dir := t.TempDir()
		cmd := writerProcess(t, dir, 0)
		out, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		safe := 0
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if safe, _ = strconv.Atoi(lines.Text()); safe == 2+2*(round%4) {
				time.Sleep(time.Duration(round) * 500 * time.Microsecond)
				check(t, cmd.Process.Kill())
			}
		}
		_ = cmd.Wait()
		stored(t, dir) // all files with a final name are whole

		w := newWriter(dir)
		w.Done = DoneRecords{Dir: dir, Period: "test"}
		_, err = w.Recover()
		check(t, err)
		counters := slices.Concat(stored(t, dir)...)
		if n := len(counters); safe == 0 || n < safe || n > safe+2 || counters[n-1] != uint32(n) {
			t.Fatalf("%d were synced, and the files hold %v", safe, counters)
		}
		if all := files(t, dir, "*"); len(all) != 2*len(files(t, dir, "*.root")) || len(files(t, dir, "*.part")) > 0 {
			t.Fatalf("not a record for each file: %v", all)
		}
	}
}

func TestFullDiskKeepsTheEarlierTimeframes(t *testing.T) {
	for limit, want := range map[int]string{1000: "[]", 100_000: "[]", 280_000: "[[1 2 3 4]]"} {
		dir := t.TempDir()
		out, err := writerProcess(t, dir, limit).CombinedOutput()
		if err == nil || !strings.Contains(string(out), "file too large") {
			t.Errorf("%v: %s", err, out)
		}
		requireStored(t, dir, want)
	}
}
