package farm_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/natsconn/natstest"
	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// BenchmarkFullSize has 554 real agents, each with its own connection, in one process with their server. They start no workflows.
func BenchmarkFullSize(b *testing.B) {
	server := natstest.Start(b)
	connect := func() *farm.Farm {
		conn := must(server.Connect("bench"))
		b.Cleanup(conn.Close)
		return &farm.Farm{Name: "bench", Conn: conn, Register: must(nodes.Open(b.Context(), conn))}
	}
	file := &topology.Farm{Groups: []topology.Group{
		{Name: "readout", Count: 200, Minimum: 200}, {Name: "processing", Count: 350, Minimum: 350}, {Name: "calibration", Count: 4, Minimum: 4},
	}}
	ctx, stop := context.WithCancel(b.Context())
	var agents sync.WaitGroup
	defer agents.Wait()
	defer stop()
	for _, group := range file.Groups {
		for index := range group.Count {
			agent := &farm.Agent{
				Farm: connect(), Name: topology.PlaceName(group.Name, index), Group: group.Name, Index: -1,
				Log: slog.New(slog.DiscardHandler), Load: func() (*farm.Local, error) { return new(farm.Local), nil },
			}
			agents.Go(func() { _ = agent.Run(ctx) }) // the farm would miss it
		}
	}
	f := connect()
	b.Run("up-and-down", func(b *testing.B) {
		for b.Loop() {
			must(f.Up(ctx, time.Minute, farm.Blueprint{File: file}, farm.Idle))
			must(f.Down(ctx, time.Minute))
		}
	})
	must(f.Up(ctx, time.Minute, farm.Blueprint{File: file}, farm.Idle))
	b.Run("status", func(b *testing.B) {
		for b.Loop() {
			must(f.Look(ctx)).Status()
		}
	})
}
