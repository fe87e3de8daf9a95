package server

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// filled returns a store's folder whose index has objects of one path, and no bodies. They follow
// each other, or if they are scattered, come in any order and overlap.
func filled(b *testing.B, objects int64, scattered bool) string {
	dir, random := b.TempDir(), rand.New(rand.NewPCG(1, 1))
	s, err := openStore(dir)
	check(b, err)
	s.db.NoSync = true
	const batch = 1000
	for first := int64(0); first < objects; first += batch {
		check(b, s.db.Update(func(tx *bbolt.Tx) (err error) {
			for i := first; i < first+batch && err == nil; i++ {
				r := &record{Sequence: uint64(i), Object: ccdb.Object{
					ID: protocol.NewID(), Path: "TPC/Calib/Gain", From: 100 * i, Until: 100*i + 100, Created: i + 1, Size: 1 << 20, MD5: strings.Repeat("0", 32),
					FileName: "o2-tpc-Gain_1662543155173.root", Metadata: map[string]string{ccdb.KeyType: "o2::tpc::CalDet<float>", ccdb.KeyRun: fmt.Sprint(i / 100)},
				}}
				if scattered {
					r.From = random.Int64N(100 * objects)
					r.Until = r.From + 1 + random.Int64N(1000)
				}
				err = indexOf(tx).put(r)
			}
			return err
		}))
	}
	check(b, s.db.Close())
	return dir
}

// BenchmarkLookup asks for random times over loopback. The clients share the machine, so they do as little as they can.
func BenchmarkLookup(b *testing.B) {
	for _, objects := range []int64{1000, 100_000, 1_000_000} {
		for _, kind := range []string{"in-order", "scattered", "by-run"} {
			b.Run(fmt.Sprint(objects, "/", kind), func(b *testing.B) {
				address := strings.TrimPrefix(start(b, Config{Dir: filled(b, objects, kind == "scattered")}), "http://")
				first, err := http.Head("http://" + address + "/TPC/Calib/Gain/0") // BenchmarkOpen times this one
				check(b, err)
				check(b, first.Body.Close())
				b.Run("HEAD", func(b *testing.B) {
					b.SetParallelism(8)
					b.RunParallel(func(pb *testing.PB) { askRaw(b, pb, address, 100*objects, kind) })
					b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "lookups/s")
				})
			})
		}
	}
}

func askRaw(b *testing.B, pb *testing.PB, address string, times int64, kind string) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		b.Error(err)
		return
	}
	defer func() { _ = conn.Close() }()
	for response := bufio.NewReader(conn); pb.Next(); {
		time, filter := rand.Int64N(times), ""
		if kind == "by-run" {
			filter = fmt.Sprint("runNumber=", time/10_000)
		}
		fmt.Fprintf(conn, "HEAD /TPC/Calib/Gain/%d/%s HTTP/1.1\r\nHost: localhost\r\n\r\n", time, filter)
		line, err := response.ReadSlice('\n')
		if !bytes.Contains(line, []byte(" 200 ")) && (kind != "scattered" || !bytes.Contains(line, []byte(" 404 "))) {
			b.Errorf("%s %v", line, err)
			return
		}
		for err == nil && len(line) > len("\r\n") {
			line, err = response.ReadSlice('\n')
		}
	}
}

// BenchmarkOpen includes the first lookup, which reads the path's timeline.
func BenchmarkOpen(b *testing.B) {
	for _, objects := range []int64{100_000, 1_000_000} {
		b.Run(fmt.Sprint(objects), func(b *testing.B) {
			dir := filled(b, objects, true)
			for b.Loop() {
				s, err := openStore(dir)
				check(b, err)
				if _, _, err := s.lookup(ccdb.Query{Path: "TPC/Calib/Gain", Time: 5000}); !errors.Is(err, ccdb.ErrNotFound) {
					check(b, err)
				}
				check(b, s.db.Close())
			}
		})
	}
}

// BenchmarkStream moves an object through client and server. What both allocate does not grow with it.
func BenchmarkStream(b *testing.B) {
	for _, size := range []int64{1e6, 1e9} {
		source, err := os.Create(filepath.Join(b.TempDir(), "source"))
		check(b, err)
		check(b, source.Truncate(size))
		url := start(b, Config{AllowWrite: loopback})
		client, err := ccdb.Open(url, ccdb.Config{})
		check(b, err)
		run := func(name string, move func() error) {
			b.Run(fmt.Sprint(size, "/", name), func(b *testing.B) {
				b.SetBytes(size)
				b.ReportAllocs()
				for b.Loop() {
					check(b, move())
				}
				var memory runtime.MemStats
				runtime.ReadMemStats(&memory)
				b.ReportMetric(float64(memory.HeapInuse)/1e6, "heap-MB")
			})
		}
		run("upload", func() error {
			_, err := client.Upload(b.Context(), ccdb.Object{Path: "large", Until: 1, Size: size}, source)
			return err
		})
		run("download", func() error {
			response, err := http.Get(url + "/large/0")
			if err != nil {
				return err
			}
			if n, err := io.Copy(io.Discard, response.Body); n != size {
				return fmt.Errorf("got %d bytes: %w", n, err)
			}
			return response.Body.Close()
		})
		check(b, source.Close())
	}
}

// BenchmarkUpload stores small objects, from one client and from many at once.
func BenchmarkUpload(b *testing.B) {
	client, err := ccdb.Open(start(b, Config{AllowWrite: loopback}), ccdb.Config{})
	check(b, err)
	for _, clients := range []int{1, 16} {
		b.Run(fmt.Sprint(clients), func(b *testing.B) {
			var uploads errgroup.Group
			uploads.SetLimit(clients)
			for i := range int64(b.N) {
				uploads.Go(func() error {
					_, err := client.Upload(b.Context(), ccdb.Object{Path: "small", From: i, Until: i + 1, Size: 4}, strings.NewReader("body"))
					return err
				})
			}
			check(b, uploads.Wait())
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "uploads/s")
		})
	}
}

func BenchmarkColdProxy(b *testing.B) {
	u, body := startUpstream(b), strings.Repeat("gain", 1<<19)
	for b.Loop() {
		put(b, u.store, ccdb.Object{Path: "gain", Until: 1000}, body)
		crowd(b, start(b, Config{Upstream: u.url}), body)
	}
	b.ReportMetric(float64(u.downloads.Load())/float64(b.N), "upstream-downloads/op")
	b.ReportMetric(float64(u.lookups.Load())/float64(b.N), "upstream-lookups/op")
}
