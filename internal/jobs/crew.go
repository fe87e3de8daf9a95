package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/topology"
)

// Fetcher returns a copy of a remote input.
type Fetcher func(ctx context.Context, name string) (*os.File, error)

// Crew is the workers of one process. They serve one job at a time, in its working folder.
type Crew struct {
	Node, Version string
	Workers       int
	// Prepare may change what does not decide a job's results, and returns its plan.
	Prepare func(*Job) (*topology.Plan, Fetcher, error)
	// Output takes what the workflows print, and Log what the workers have to say.
	Output io.Writer
	Log    func(string)
	// Drain, once closed, has them finish the tasks that they have begun, and take no more.
	Drain <-chan struct{}
}

// shift is a crew's time at one job.
type shift struct {
	*Crew
	queue       *Queue
	job         *Job
	output      output
	consumer    jetstream.Consumer
	fetchRemote Fetcher
	// jobFile has the job for the workflows, which have that many processes each.
	jobFile   *os.File
	processes int

	// elsewhere reports whether another job has work.
	elsewhere func(context.Context) bool
	draining  atomic.Bool
	end       context.CancelCauseFunc
}

var errIdle = errors.New("no task is left")

// Drained reports whether the crew has been told to drain.
func (c *Crew) Drained() bool {
	select {
	case <-c.Drain:
		return true
	default:
		return false
	}
}

func (s *shift) drain()           { s.draining.Store(true) }
func (s *shift) isDraining() bool { return s.draining.Load() || s.Drained() }

// endIfIdle is called by a worker that has found no task. While other workers have some, these may come back.
// So it leaves for another job only after it has waited.
func (s *shift) endIfIdle(ctx context.Context, waited bool) {
	switch waiting, taken, err := s.queue.backlog(ctx, s.job); {
	case err != nil || waiting > 0:
	case taken == 0:
		s.end(errIdle)
	case waited && s.elsewhere(ctx):
		s.drain()
	}
}

// Serve works at a job until it has no task left, or all workers have stopped. It returns why they did.
func (c *Crew) Serve(ctx context.Context, queue *Queue, job *Job) error {
	return c.serve(ctx, queue, job, func(context.Context) bool { return false })
}

func (c *Crew) serve(ctx context.Context, queue *Queue, shared *Job, elsewhere func(context.Context) bool) error {
	job := *shared
	s := &shift{Crew: c, queue: queue, job: &job, output: output(job.Output), elsewhere: elsewhere}
	ctx, s.end = context.WithCancelCause(ctx)
	defer s.end(nil)
	workers := make([]*worker, c.Workers)
	for i := range workers {
		suffix := strings.ToLower(rand.Text()[:8])
		w := &worker{shift: s, name: c.Node + "/" + suffix, warm: warm{shift: s, session: sessionPrefix + suffix}}
		w.state, workers[i] = WorkerState{Name: w.name, Began: time.Now()}, w
	}
	err := workers[0].checkNode(ctx)
	if err == nil {
		err = s.prepare(ctx, workers)
	}
	if err != nil {
		refused := worker{shift: s, name: c.Node + "/refused"} // one record, however often it asks
		refused.state = WorkerState{Name: refused.name, Began: time.Now()}
		refused.leave(ctx, err)
		return err
	}
	defer s.jobFile.Close() //nolint:errcheck // it has no disk to fail
	causes := make([]error, len(workers))
	var working sync.WaitGroup
	for i, w := range workers {
		working.Go(func() {
			if causes[i] = w.serve(ctx); errors.Is(causes[i], errIdle) {
				causes[i] = nil
			}
		})
	}
	working.Wait()
	return cmp.Or(causes...)
}

func (s *shift) prepare(ctx context.Context, workers []*worker) error {
	if err := os.Chdir(s.job.Dir); err != nil {
		return fmt.Errorf("the folder from which the job was submitted: %w", err)
	}
	plan, fetchRemote, err := s.Prepare(s.job)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	s.fetchRemote = fetchRemote
	for _, device := range plan.Devices {
		s.processes += device.Replicas
		for _, w := range workers {
			if !device.Expendable {
				w.state.Devices = append(w.state.Devices, DeviceLoad{Name: device.Name, Replicas: device.Replicas, Replicable: replicable(&device)})
			}
		}
	}
	if err := Persist(ctx, func() error {
		if _, err := s.queue.refresh(ctx, s.job); err != nil {
			return err
		}
		s.consumer, err = s.queue.consumer(ctx, s.job)
		return err
	}); err != nil {
		return err
	}
	descriptor, err := unix.MemfdCreate("job", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	s.jobFile = os.NewFile(uintptr(descriptor), "job")
	return json.NewEncoder(s.jobFile).Encode(s.job)
}

// replicable reports whether a device may have replicas in a job. Which of a writer's gets a timeframe is left to chance.
func replicable(device *topology.Device) bool {
	return !device.IsSource() && !device.Keeps() && !device.Type.Recovers
}

// Load reads the job that a worker has given its workflow.
func Load(path string) (*Job, error) {
	job := new(Job)
	return job, readJSON(path, job)
}

// Settle refuses a plan that would not give the job's results, and takes chance out of one that would:
// no clock decides where a file ends, or what a summary sums up.
func (j *Job) Settle(plan *topology.Plan, version string) error {
	for i := range plan.Devices {
		device := &plan.Devices[i]
		if device.Type.Recovers && device.Replicas > 1 {
			return fmt.Errorf("%s cannot have replicas in a job, since its files would differ from try to try", device.Name)
		}
		device.SyncPeriod, device.Timer = 100*365*24*time.Hour, 0
	}
	definition, err := Define(plan, version)
	if err != nil || j.Definition == nil {
		j.Definition = definition
		return err
	}
	return definition.Check(j.Definition)
}

// Rounds of a crew that stays.
const (
	lookPeriod = 500 * time.Millisecond
	// restPeriod is how long it leaves a job alone that it could not serve.
	restPeriod = time.Minute
	// barredPeriod is that time if the node was refused, which costs no file a try.
	barredPeriod = 2 * time.Second
	// submissionTime is how long a crew waits for tasks that a submission still owes.
	submissionTime = 2 * time.Minute
)

// Work serves the wanted jobs, the oldest first, until none has a task left, or else for ever if it is to stay.
// It returns the jobs that it has seen, and why it could not serve some.
func (c *Crew) Work(ctx context.Context, queue *Queue, wanted func(*Job) bool, stay bool) (seen []*Job, err error) {
	type stop struct {
		cause error
		until time.Time
	}
	stops := map[string]stop{}
	// choose prefers a job with tasks that nobody has had.
	choose := func(ctx context.Context) (chosen *Job, fresh, owed bool, err error) {
		jobs, err := queue.Jobs(ctx)
		for _, job := range jobs {
			if last, stopped := stops[job.Stream]; !wanted(job) || stopped && (!stay || time.Now().Before(last.until)) {
				continue
			}
			waiting, taken, err := queue.backlog(ctx, job)
			if err != nil || waiting > 0 {
				return job, true, false, err
			} else if taken > 0 {
				chosen = cmp.Or(chosen, job)
			}
			owed = owed || job.Submitting && time.Since(job.Submitted) < submissionTime
		}
		return chosen, false, owed, err
	}
	for !c.Drained() && ctx.Err() == nil {
		job, _, owed, err := choose(ctx)
		if job == nil && err == nil && !stay && !owed {
			break
		} else if job == nil || err != nil {
			_ = pause(ctx, lookPeriod) // the loop ends with the context
			continue
		}
		if !stay && !slices.ContainsFunc(seen, func(other *Job) bool { return other.Stream == job.Stream }) {
			seen = append(seen, job)
		}
		err = c.serve(ctx, queue, job, func(ctx context.Context) bool {
			_, fresh, _, err := choose(ctx)
			return fresh && err == nil
		})
		if err != nil && ctx.Err() == nil {
			rest, before := restPeriod, stops[job.Stream].cause
			if errors.As(err, new(barred)) {
				rest = barredPeriod
			}
			err = fmt.Errorf("job %s: %w", job.ID, err)
			if stops[job.Stream] = (stop{err, time.Now().Add(rest)}); stay && fmt.Sprint(before) != err.Error() {
				c.Log(err.Error())
			}
		}
	}
	for _, job := range seen {
		err = errors.Join(err, stops[job.Stream].cause)
	}
	return seen, errors.Join(context.Cause(ctx), err)
}
