package transport

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/natsconn/natstest"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// BenchmarkAssigner drives the real tf-assigner through NATS with the experiment's farm: 200 senders at
// 350 timeframes a second, and 350 nodes that keep each for 0.4 or 0.8 s. Those are simulated, on real
// links, and move no data. Run it with -benchtime 3500x for 10 s.
func BenchmarkAssigner(b *testing.B) {
	const senders, nodes, rate = 200, 350, 350
	server := natstest.Start(b)
	network := &network{NATS: server.Options, Farm: "default", Channel: timeframesChannel, Timeout: 10 * time.Second, Patience: time.Minute}
	var names []string
	for i := range senders {
		names = append(names, fmt.Sprint("readout-", i))
	}
	job := clitest.Start(b, program, append(server.Args(), "tf-assigner", "--senders", strings.Join(names, ","), "--output", b.TempDir())...)
	job.AwaitState(supervisor.Running)

	var links []*link
	var running sync.WaitGroup
	join := func(hello *assign.Hello, obey func(*link, *assign.Order)) (l *link) {
		session := must(network.connect(&dpl.Run{}))
		b.Cleanup(session.conn.Close)
		hello.Access = assign.Access{Subject: session.newSubject()}
		l = must(session.newLink("tf-assigner", hello, func(order *assign.Order) { obey(l, order) }))
		links = append(links, l)
		running.Go(l.run)
		return l
	}
	var began time.Time
	var waited atomic.Int64
	due := func(key assign.Key) time.Time { return began.Add(time.Duration(key) * time.Second / rate) }
	for _, name := range names {
		join(&assign.Hello{Name: name, Live: true, Capacity: 1 << 40}, func(*link, *assign.Order) {})
	}
	for i := range nodes {
		var taken uint64
		join(&assign.Hello{Name: fmt.Sprint("node-", i), IsNode: true}, func(l *link, order *assign.Order) {
			if take := order.Take; take != nil {
				waited.Add(int64(time.Since(due(take.Key))))
				taken++
				ask := &assign.Ask{Taken: taken, Room: 1 << 40}
				time.AfterFunc(400*time.Millisecond<<(i%2), func() {
					l.report(assign.Report{Verdict: &assign.Verdict{Key: take.Key}})
					l.report(assign.Report{Ask: ask})
				})
			}
		}).report(assign.Report{Ask: &assign.Ask{Room: 1 << 40}})
	}
	for _, l := range links {
		clitest.Until(b, "the links", l.joined)
	}

	description := encode(manifest{Values: []value{{Descriptor: "TPC/RAWDATA", Type: 1 << 63, Lengths: []int{128, 13 << 20}}}})
	began = time.Now()
	for key := assign.Key(1); key <= assign.Key(b.N); key++ {
		time.Sleep(time.Until(due(key)))
		for _, l := range links[:senders] {
			l.report(assign.Report{Offer: &assign.Offer{Key: key, Identity: dpl.Identity{Run: 553185, Counter: uint32(key)}, Bytes: 13 << 20, Manifest: description}})
		}
	}
	seconds := time.Since(began).Seconds()
	var messages, bytes uint64
	for _, l := range links {
		stats := l.conn.Stats()
		messages, bytes = messages+stats.InMsgs+stats.OutMsgs, bytes+stats.InBytes+stats.OutBytes
	}
	for _, l := range links[:senders] {
		l.report(assign.Report{End: true})
	}
	running.Wait()
	result := job.Wait(0)
	equal(b, "completed", result.Timeframes.Completed, b.N)
	b.ReportMetric(float64(b.N)/seconds, "timeframes/s")
	b.ReportMetric(float64(waited.Load())/float64(b.N)/1e6, "ms-to-assign")
	b.ReportMetric(result.CPUSeconds/seconds, "assigner-cores")
	b.ReportMetric(float64(messages)/seconds, "messages/s")
	b.ReportMetric(float64(bytes)/seconds/1e6, "MB/s")
}
