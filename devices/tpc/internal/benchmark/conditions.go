package benchmark

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/bench"
	"github.com/driftline-dpl/driftline/internal/ccdb/server"
)

const conditionsPath = "BCH/Calib/Bench"

// timeConditions times a client without a cache that looks objects up and downloads them, one at a time, from a server in this process.
func (s *session) timeConditions(ctx context.Context, large bool) {
	if !s.wants("ccdb") || ctx.Err() != nil {
		return
	}
	count, size := 32, 1<<10
	if large {
		count, size = 2, 32<<20
	}
	random, objects := mathrand.New(mathrand.NewPCG(s.seed, 0)), make([][]byte, count)
	for i := range objects {
		objects[i] = make([]byte, size)
		stampBodies(objects[i], random.Uint64(), 1)
	}
	input := "objects of " + humanize.IBytes(uint64(size))
	s.log.Input(input, objects...)
	defer s.section(input, fmt.Sprintf("%d conditions of one path", count))()

	row := bench.Row{Name: "ccdb", On: "one client on loopback", Items: int64(count), Unit: "object"}
	err := withServer(ctx, filepath.Join(s.dir, "ccdb"), func(client *ccdb.Client) error {
		for i, body := range objects {
			object := ccdb.Object{Path: conditionsPath, From: int64(i + 1), Until: int64(i + 2), Size: int64(size)}
			if _, err := client.Upload(ctx, object, bytes.NewReader(body)); err != nil {
				return err
			}
		}
		row = s.repeat(ctx, row, download(client, objects), ownCPU)
		return row.Err
	})
	row.Err = err
	s.add(ctx, row)
}

func download(client *ccdb.Client, want [][]byte) bench.Attempt {
	got := make([][]byte, len(want))
	return bench.Attempt{
		Run: func(ctx context.Context) error {
			for i := range got {
				answer, err := client.Lookup(ctx, ccdb.Query{Path: conditionsPath, Time: int64(i + 1)}, nil)
				if err == nil {
					got[i], err = client.Read(ctx, answer)
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
		Check: func() error {
			defer clear(got)
			for i := range got {
				if !bytes.Equal(got[i], want[i]) {
					return fmt.Errorf("object %d is not what was uploaded", i+1)
				}
			}
			return nil
		},
	}
}

// withServer serves an empty folder on loopback for the length of some work, which alone can write to it.
func withServer(ctx context.Context, dir string, work func(*ccdb.Client) error) (err error) {
	token := rand.Text()
	store, err := server.Open(server.Config{Dir: dir, Token: token, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close(), os.RemoveAll(dir)) }()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- store.Serve(ctx, listener) }()
	client, err := ccdb.Open("http://"+listener.Addr().String(), ccdb.Config{Token: token})
	if err == nil {
		err = work(client)
		client.Close()
	}
	stop()
	return errors.Join(err, <-served)
}
