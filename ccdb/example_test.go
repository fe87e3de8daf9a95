package ccdb_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/server"
)

func Example() {
	dir := must(os.MkdirTemp("", "ccdb-"))
	defer func() { _ = os.RemoveAll(dir) }()
	store := must(server.Open(server.Config{Dir: dir, Token: "secret", Log: slog.New(slog.DiscardHandler)}))
	defer func() { _ = store.Close() }()
	web := httptest.NewServer(store)
	defer web.Close()

	ctx, client := context.Background(), must(ccdb.Open(web.URL, ccdb.Config{Token: "secret"}))
	must(client.Upload(ctx, ccdb.Object{Path: "TST/Field", From: 0, Until: 1000, Size: 4}, strings.NewReader("5 kG")))
	must(client.Upload(ctx, ccdb.Object{Path: "TST/Field", From: 600, Until: 700, Size: 4}, strings.NewReader("2 kG")))

	answer := must(client.Lookup(ctx, ccdb.Query{Path: "TST/Field", Time: 100}, nil))
	fmt.Printf("%s, until %d\n", must(client.Read(ctx, answer)), answer.HoldsUntil)
	// Output: 5 kG, until 600
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
