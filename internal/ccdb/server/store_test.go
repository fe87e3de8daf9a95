package server

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func randomSpan(random *rand.Rand, times int64) span {
	from := random.Int64N(times)
	return span{from, from + 1 + random.Int64N(1+times>>random.IntN(14)/50)}
}

func TestTimelineAgreesWithAScan(t *testing.T) {
	const times = 50_000
	random, line := rand.New(rand.NewPCG(1, 2)), &timeline{}
	scan := func(time int64, first, end int) int64 {
		for _, e := range slices.Backward(line.entries[first:end]) {
			if e.from <= time && time < e.until {
				return e.created
			}
		}
		return -1
	}
	for n := range 5000 {
		line.add(entry{span: randomSpan(random, times), created: int64(n)})
		time, first, end, got := random.Int64N(times), 0, n+1, int64(-1)
		if n%2 == 0 {
			end = random.IntN(end + 1)
			first = random.IntN(end + 1)
		}
		holds, found := line.newest(time, first, end, func(e *entry) bool {
			got = e.created
			return true
		})
		if want := scan(time, first, end); got != want {
			t.Fatalf("entries %d to %d at %d: got %d, want %d", first, end, time, got, want)
		}
		for time, same := range map[int64]bool{holds.from - 1: false, holds.from: true, holds.until - 1: true, holds.until: false} {
			if found && (scan(time, first, end) == got) != same {
				t.Fatalf("entry %d is said to hold for %v, but at %d the answer is %d", got, holds, time, scan(time, first, end))
			}
		}
	}
}

func put(tb testing.TB, s *store, object ccdb.Object, body string) *record {
	tb.Helper()
	object.ID = protocol.NewID()
	received, err := s.receive(&object, strings.NewReader(body))
	check(tb, err)
	added, err := s.add(object, received)
	check(tb, err)
	return added
}

func TestStoreAgreesWithAListUnderRandomChanges(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(3, 4)), t.TempDir()
	s, err := openStore(dir)
	check(t, err)
	defer func() { check(t, s.db.Close()) }()
	path := func() string { return []string{"a", "a/b"}[random.IntN(2)] }
	metadata := func() map[string]string {
		pairs := map[string]string{}
		for range random.IntN(3) {
			pairs[fmt.Sprint("k", random.IntN(2))] = fmt.Sprint(random.IntN(2))
		}
		return pairs
	}
	var list []*record
	for range 150 {
		switch action, at := random.IntN(10), random.IntN(max(len(list), 1)); {
		case action < 6 || len(list) == 0:
			from := random.Int64N(40)
			list = append(list, put(t, s, ccdb.Object{Path: path(), From: from, Until: from + 1 + random.Int64N(20), Metadata: metadata()}, "body"))
		case action < 8:
			list[at].Until, list[at].Metadata["k0"] = list[at].From+1+random.Int64N(20), "1"
			_, err = s.change(list[at].ID, list[at].Until, map[string]string{"k0": "1"})
		case action < 9:
			_, err = s.remove(list[at].Path, []string{list[at].ID})
			list = slices.Delete(list, at, at+1)
		default:
			check(t, s.db.Close())
			s, err = openStore(dir)
		}
		check(t, err)
		for range 20 {
			query, want := ccdb.Query{Path: path(), Time: random.Int64N(60), Metadata: metadata()}, ""
			if len(list) > 0 && random.IntN(2) == 0 {
				query.NotAfter = list[random.IntN(len(list))].Created
			}
			for _, r := range list {
				if r.Path == query.Path && r.Covers(query.Time) && r.has(query.Metadata) && (query.NotAfter == 0 || r.Created <= query.NotAfter) {
					want = r.ID
				}
			}
			if got, _, err := s.lookup(query); want == "" && !errors.Is(err, ccdb.ErrNotFound) || want != "" && (err != nil || got.ID != want) {
				t.Fatalf("%v gives %+v, %v; want %q", query, got, err, want)
			}
		}
	}
	if bodies, _ := filepath.Glob(dir + "/*/*/*"); len(bodies) != len(list) {
		t.Errorf("%d bodies for %d objects", len(bodies), len(list))
	}
}

func TestOpenSettlesWhatACrashLeft(t *testing.T) {
	dir := t.TempDir()
	s, err := openStore(dir)
	check(t, err)
	committed := put(t, s, ccdb.Object{Path: "a", Until: 1}, "body")
	if _, err := openStore(dir); err == nil || !strings.Contains(err.Error(), "in use by another server") {
		t.Errorf("a second server: %v", err)
	}
	check(t, errors.Join(s.db.Close(), os.Rename(s.bodyPath(committed.ID), s.pendingPath(committed.ID)),
		os.WriteFile(s.pendingPath(protocol.NewID()), nil, 0o666), os.WriteFile(s.pendingPath(protocol.NewID()+".part"), nil, 0o666)))
	s, err = openStore(dir)
	check(t, err)
	body, _ := os.ReadFile(s.bodyPath(committed.ID))
	if left, _ := os.ReadDir(s.pendingPath("")); string(body) != "body" || len(left) > 0 {
		t.Errorf("the body is %q, and %v is left", body, left)
	}
	check(t, errors.Join(s.db.Close(), os.Remove(filepath.Join(dir, protocol.StoreIndex))))
	if _, err := openStore(dir); err == nil || !strings.Contains(err.Error(), "but no index.db") {
		t.Errorf("without the index: %v", err)
	}
}
