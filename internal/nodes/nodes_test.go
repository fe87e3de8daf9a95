package nodes

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/driftline-dpl/driftline/internal/natsconn/natstest"
)

func open(t *testing.T) *Register {
	conn, err := natstest.Start(t).Connect("test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	register, err := Open(t.Context(), conn)
	if err != nil {
		t.Fatal(err)
	}
	return register
}

func TestMarksOutlastMoves(t *testing.T) {
	r, ctx := open(t), t.Context()
	const name = "epn1.example.org"
	err := errors.Join(r.MarkBad(ctx, name, " no\r\nfan "), r.Move(ctx, name, Async), r.Announce(ctx, "a", Presence{Version: "v1"}))
	all, listErr := r.List(ctx)
	if err := errors.Join(err, listErr); err != nil || len(all) != 2 || !all[0].Here() || all[1].Here() || all[1].Name != name || all[1].Mark.Bad != "no fan" {
		t.Fatalf("%+v, %v", all, err)
	}
	err = r.MarkGood(ctx, name)
	if mark, markErr := r.Mark(ctx, name); errors.Join(err, markErr) != nil || mark != (Mark{Role: Async}) {
		t.Errorf("%+v, %v, %v", mark, err, markErr)
	}
	for _, name := range []string{"", "a b", "*", "a.>", "a..b", "a.", "-a", strings.Repeat("a", 65)} {
		if r.MarkBad(ctx, name, "why") == nil {
			t.Errorf("%q passes for a name", name)
		}
	}
}

func TestNoUpdateIsLost(t *testing.T) {
	r := open(t)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			if _, err := Update(t.Context(), r, "count", func(n *int) error { *n++; return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if n, _, err := Get[int](t.Context(), r, "count"); n != 8 {
		t.Error(n, err)
	}
}
