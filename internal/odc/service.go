package odc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/odc/odcpb"
)

// Offer is a farm that callers may choose.
type Offer struct {
	*farm.Farm
	// Blueprint reads its file.
	Blueprint func() (farm.Blueprint, error)
}

// Service maps partitions to farms. A farm's record names its partition, so the service can be restarted.
type Service struct {
	Offers []Offer
	// Timeout is for requests that give none.
	Timeout time.Duration
	Log     *slog.Logger

	mutex sync.Mutex
	// sessions has the partitions that have no farm up, yet or any more. busy has those with a command under way.
	sessions map[string]session
	busy     map[string]chan struct{}
}

type session struct {
	id    string
	state farm.State
}

// The states that a partition has besides those of a farm.
const (
	undefined farm.State = "UNDEFINED"
	exiting   farm.State = "EXITING"
)

// code is ODC's number for a kind of failure.
type code int32

const (
	notSupported      code = 100
	timedOut          code = 101
	transitionFailed  code = 106
	invalidTransition code = 107
	topologyFailed    code = 111
	noSuchSession     code = 202
)

type fault struct {
	code code
	error
}

func (c code) errorf(format string, args ...any) error { return fault{c, fmt.Errorf(format, args...)} }

func verdict(err error) (odcpb.Verdict, *odcpb.Fault) {
	if err == nil {
		return odcpb.Verdict_SUCCESS, nil
	}
	kind := fault{code: transitionFailed}
	switch {
	case errors.As(err, &kind):
	case errors.Is(err, context.DeadlineExceeded):
		kind.code = timedOut
	case errors.As(err, new(farm.Refusal)):
		kind.code = invalidTransition
	}
	return odcpb.Verdict_ERROR, &odcpb.Fault{Code: int32(kind.code), Msg: strings.ToValidUTF8(err.Error(), "?")}
}

// request is what all calls on a partition have.
type request interface {
	GetPartitionid() string
	GetRunnr() uint64
	GetTimeout() uint32
}

// call is one request under way.
type call struct {
	*Service
	ctx       context.Context
	partition string
	session   session
	// farm and view are set while the partition has a farm that is up.
	farm *farm.Farm
	view *farm.View
	// remark is added to the message of a success.
	remark string
}

// timeLeft is the time that the farm gets, so that the answer is in time.
func (c *call) timeLeft() time.Duration {
	deadline, _ := c.ctx.Deadline()
	return time.Until(deadline) * 19 / 20
}

const maxPartitionBytes = 256

// handle carries out one request. Those that change something take turns within their partition.
func (s *Service) handle(ctx context.Context, name string, r request, act func(*call) error) (*odcpb.Outcome, *call) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(time.Duration(r.GetTimeout())*time.Second, s.Timeout))
	defer cancel()
	c := &call{Service: s, ctx: ctx, partition: r.GetPartitionid()}
	err := func() error {
		if c.partition == "" || len(c.partition) > maxPartitionBytes {
			return notSupported.errorf("a partition's id has 1 to %d bytes", maxPartitionBytes)
		}
		if name != "GetState" {
			if err := c.takeTurn(); err != nil {
				return err
			}
			defer c.endTurn()
		}
		if err := c.find(); err != nil {
			return err
		}
		return act(c)
	}()
	outcome := &odcpb.Outcome{Partitionid: c.partition, Sessionid: c.session.id, Runnr: r.GetRunnr(), State: string(cmp.Or(c.session.state, undefined))}
	if c.view != nil {
		outcome.State, outcome.Hosts, outcome.Rmsjobids = string(c.view.State()), slices.Sorted(maps.Keys(c.view.Members)), strings.Join(c.view.Jobs, ",")
	}
	outcome.Exectime = int32(time.Since(began).Milliseconds())
	if outcome.Status, outcome.Error = verdict(err); err != nil {
		s.Log.Warn(fmt.Sprintf("partition %.80q: %s failed: %v", c.partition, name, err))
	} else if outcome.Msg = strings.TrimSuffix(name+" done; "+c.remark, "; "); name != "GetState" {
		s.Log.Info(fmt.Sprintf("partition %.80q: %s", c.partition, outcome.Msg))
	}
	return outcome, c
}

func (c *call) takeTurn() error {
	for {
		c.mutex.Lock()
		earlier, taken := c.busy[c.partition]
		if !taken {
			c.busy[c.partition] = make(chan struct{})
		}
		if c.mutex.Unlock(); !taken {
			return nil
		}
		select {
		case <-earlier:
		case <-c.ctx.Done():
			return fmt.Errorf("an earlier request is still under way: %w", c.ctx.Err())
		}
	}
}

func (c *call) endTurn() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	close(c.busy[c.partition])
	delete(c.busy, c.partition)
}

// remember keeps the partition's session for when it has no farm. One without an id is forgotten.
func (c *call) remember(kept session) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.sessions[c.partition] = kept; kept.id == "" {
		delete(c.sessions, c.partition)
	}
}

// find looks up the partition's session and farm.
func (c *call) find() (err error) {
	c.mutex.Lock()
	c.session = c.sessions[c.partition]
	c.mutex.Unlock()
	for _, offer := range c.Offers {
		record, err := offer.Record(c.ctx)
		if err != nil {
			return err
		}
		if record.Up() && record.Partition == c.partition {
			c.farm, c.view, c.session = offer.Farm, &farm.View{Record: record}, session{id: record.Session}
		}
	}
	return nil
}

func (s *Service) list(ctx context.Context, _ *odcpb.ListRequest) *odcpb.PartitionList {
	began := time.Now()
	s.mutex.Lock()
	all := maps.Clone(s.sessions)
	s.mutex.Unlock()
	runs, list := map[string]uint64{}, new(odcpb.PartitionList)
	for _, offer := range s.Offers {
		record, err := offer.Record(ctx)
		if list.Status, list.Error = verdict(err); err != nil {
			return list
		}
		if record.Up() && record.Partition != "" {
			if all[record.Partition] = (session{record.Session, record.State()}); record.State() == farm.Running {
				runs[record.Partition] = uint64(record.Run.Number)
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(all)) {
		list.Partitions = append(list.Partitions, &odcpb.PartitionList_Partition{
			Partitionid: id, Sessionid: all[id].id, Status: odcpb.PartitionList_RUNNING, State: string(cmp.Or(all[id].state, undefined)), Runnr: runs[id],
		})
	}
	list.Msg, list.Exectime = "Status done", int32(time.Since(began).Milliseconds())
	return list
}

// general makes a method that answers with an outcome alone.
func general[T any, R interface {
	*T
	request
}](s *Service, name string, act func(*call, R) error) grpc.MethodDesc {
	return method(name, func(ctx context.Context, r *T) *odcpb.Outcome {
		outcome, _ := s.handle(ctx, name, R(r), func(c *call) error { return act(c, r) })
		return outcome
	})
}

// transition makes a method that changes the state of the whole farm.
func (s *Service) transition(name string, act func(*call, *odcpb.Selection) error) grpc.MethodDesc {
	return method(name, func(ctx context.Context, t *odcpb.Transition) *odcpb.StateOutcome {
		selection := t.GetRequest()
		outcome, c := s.handle(ctx, name, selection, func(c *call) error {
			if err := c.requireWholeFarm(selection.GetPath()); err != nil {
				return err
			}
			return act(c, selection)
		})
		reply := &odcpb.StateOutcome{Reply: outcome}
		if selection.GetDetailed() && c.view != nil {
			describe(reply, c.view, everything)
		}
		return reply
	})
}

func (s *Service) methods() []grpc.MethodDesc {
	s.sessions, s.busy = map[string]session{}, map[string]chan struct{}{}
	return []grpc.MethodDesc{
		general(s, "Initialize", (*call).initialize), general(s, "Submit", (*call).submit), general(s, "Activate", (*call).activate),
		general(s, "Run", (*call).deploy), general(s, "Update", (*call).update), general(s, "SetProperties", (*call).setProperties),
		s.transition("Configure", (*call).configure), s.transition("Start", (*call).start), s.transition("Stop", (*call).stop),
		s.transition("Reset", (*call).reset), s.transition("Terminate", (*call).terminate), general(s, "Shutdown", (*call).shutdown),
		method("GetState", s.getState), method("Status", s.list),
	}
}
