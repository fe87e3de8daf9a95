package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/scheduler"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// Sample is a value that passed over an edge of the workflow. Its Number is 0 outside a timeframe.
type Sample struct {
	Number   uint32
	Identity port.Identity
	port.Data
}

// follower takes samples of one output.
type follower struct {
	output topology.Feed
	period time.Duration
	due    time.Time
	// pending has what it has yet to use. Each function uses one sample, or with nil only returns it.
	pending chan func(use func(*Sample))
}

var errEnded = errors.New("the workflow has ended")

// Follow calls use with values of an output, at most one in each period, until the context or the workflow ends.
// A sample is read-only and valid during that call, which holds it in the pool and so must not wait for anything.
func (n *Node) Follow(ctx context.Context, descriptor port.Descriptor, period time.Duration, use func(*Sample)) error {
	s := n.s
	f := &follower{period: period, pending: make(chan func(func(*Sample)), 2)}
	var err error
	if f.output, err = s.Plan.Find(descriptor); err != nil {
		return err
	}
	s.post(func() {
		s.followers = append(s.followers, f)
		s.watchOutputs()
	})
	for {
		select {
		case lend := <-f.pending:
			lend(use)
		case <-ctx.Done():
			s.ask(func() {
				s.followers = slices.DeleteFunc(s.followers, func(other *follower) bool { return other == f })
				if s.scheduler != nil {
					s.scheduler.Watch(f.output, false)
				}
				s.watchOutputs()
			})
			f.drain(nil)
			return ctx.Err()
		case <-s.over:
			f.drain(use)
			return errEnded
		}
	}
}

func (f *follower) drain(use func(*Sample)) {
	for len(f.pending) > 0 {
		(<-f.pending)(use)
	}
}

func (s *supervisor) watchOutputs() {
	for i := 0; i < len(s.followers) && s.scheduler != nil; i++ {
		s.scheduler.Watch(s.followers[i].output, true)
	}
}

// lend gives a value to one of the followers that are due.
func (s *supervisor) lend(loan scheduler.Loan) {
	lender, now := s.scheduler, time.Now()
	giveBack := func() {
		if s.scheduler == lender {
			lender.Return(loan)
		}
	}
	at := slices.IndexFunc(s.followers, func(f *follower) bool {
		return f.output == loan.Output && !now.Before(f.due) && len(f.pending) < cap(f.pending)
	})
	if at < 0 {
		giveBack()
		return
	}
	f, declared := s.followers[at], s.Plan.Devices[loan.Output.Device].Outputs[loan.Output.Output]
	s.followers = append(slices.Delete(s.followers, at, at+1), f) // the others come first next time
	sample := &Sample{loan.Number, loan.Identity, port.Data{Descriptor: declared.Descriptor, Layout: port.NewLayout(declared.Schema), Lengths: loan.Lengths, Scalars: loan.Scalars}}
	sizes, _ := sample.Sizes(loan.Lengths) // the scheduler has checked them
	window, err := s.pool.Window(loan.Offsets, sizes)
	if err != nil {
		giveBack()
		return
	}
	sample.Bytes, f.due = window, now.Add(f.period)
	f.pending <- func(use func(*Sample)) {
		if use != nil {
			onSpareThread(func() { use(sample) })
		}
		window.Close()
		s.post(giveBack)
	}
}

var spareThread sync.Mutex

// onSpareThread does long work beside the supervisor's own, which otherwise has a single thread.
func onSpareThread(work func()) {
	spareThread.Lock()
	defer spareThread.Unlock()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1))
	work()
}

// Tapped describes a sample, in JSON. It is a reply's first attachment, and the buffers follow.
type Tapped struct {
	Number  uint32
	Schema  *port.Schema
	Lengths []int
	Scalars []port.Scalar
}

// tap answers with a copy of the next value of an output.
func (n *Node) tap(ctx context.Context, descriptor port.Descriptor) (answer reply) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := n.Follow(ctx, descriptor, time.Hour, func(sample *Sample) {
		head, _ := json.Marshal(Tapped{sample.Number, sample.Schema, sample.Lengths, sample.Scalars}) // numbers and strings always encode
		answer.Attachments = [][]byte{head}
		for _, buffer := range sample.Bytes {
			copied := make([]byte, 0, len(buffer))
			for piece := range slices.Chunk(buffer, 1<<20) { // the collector cannot interrupt a copy
				copied = append(copied, piece...)
			}
			answer.Attachments = append(answer.Attachments, copied)
		}
		cancel()
	})
	if answer.Attachments == nil && !errors.Is(err, errEnded) {
		answer.Error = err.Error()
	}
	return answer
}
