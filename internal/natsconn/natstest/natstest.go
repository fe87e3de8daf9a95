// Package natstest starts NATS servers for tests.
package natstest

import (
	"testing"

	"github.com/driftline-dpl/driftline/internal/natsconn"
)

// Start runs a private server with JetStream until the test ends.
func Start(tb testing.TB) *natsconn.Server {
	tb.Helper()
	server, err := natsconn.Embed(tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(server.Close)
	return server
}
