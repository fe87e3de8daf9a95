// Package jobs runs a workflow over many input files, with one task for each.
//
// The output folder is the truth about what is done: see [output]. JetStream only deals out the work,
// so whatever it loses or repeats costs time and never a result. Each job has a work-queue stream, from
// which a task goes when it is committed or set aside, and records in the site's register:
//
//	job.ID                   the [Job]
//	jobtask.ID.NUMBER        the [Trouble] of a task, if it has any
//	jobworker.ID.WORKER      what a worker last said of itself
package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// Job is all that a worker needs to know.
type Job struct {
	ID       string `json:"id"`
	Workflow string `json:"workflow"`
	// Output is an absolute path. Dir is the folder from which relative paths in the Request start.
	Output string `json:"output"`
	Dir    string `json:"dir"`
	// Request has the text of its workflow files, and a stand-in for the input.
	Request    topology.Request  `json:"request"`
	Definition Definition        `json:"definition"`
	Provenance map[string]string `json:"provenance"`
	// Memory is each machine's budget, unless its workers have their own. The others are for each workflow.
	Memory      int64         `json:"memory,omitempty"`
	MaxInFlight int           `json:"max_in_flight,omitempty"`
	Watchdog    time.Duration `json:"watchdog"`
	// Lease is the silence after which a worker is given up.
	Lease time.Duration `json:"lease"`

	// Stream has a new name after a cancellation, so that a late worker acknowledges nothing of the next submission.
	Stream    string    `json:"stream"`
	Submitted time.Time `json:"submitted"`
	// Submitting says that not all tasks are in the stream yet.
	Submitting bool `json:"submitting,omitempty"`
	// Total counts the tasks, of which Found were committed before the latest submission.
	Total int `json:"total"`
	Found int `json:"found"`
	// Unusable lists the first of UnusableCount names that are no tasks.
	Unusable      []string `json:"unusable,omitempty"`
	UnusableCount int      `json:"unusable_count,omitempty"`
	Slurm         []string `json:"slurm,omitempty"`
	Blame         Blame    `json:"blame,omitzero"`
}

// Task is one input, and the name of its folder in the output.
type Task struct {
	Number int    `json:"number"`
	Input  string `json:"input"`
	Folder string `json:"folder"`
	// Address is where a remote input is fetched. It may have secrets, which Input hides, so it is only for the queue.
	Address string `json:"address,omitempty"`
}

const (
	jobKey       = "job."
	consumerName = "workers"
)

func (j *Job) troubleKey(number int) string { return fmt.Sprint("jobtask.", j.ID, ".", number) }
func (j *Job) troubleKeys() string          { return "jobtask." + j.ID + ".>" }
func (j *Job) workerKey(name string) string { return "jobworker." + j.ID + "." + name }
func (j *Job) subjects() string             { return "driftline.jobs." + j.Stream + "." }
func (j *Job) subject(number int) string    { return j.subjects() + strconv.Itoa(number) }

// LogDir is the folder for the logs of the job's workers.
func (j *Job) LogDir() string { return output(j.Output).state("logs") }

// ServerDir is the folder for the server of a private queue.
func (j *Job) ServerDir() string { return output(j.Output).state("server") }

// Queue has the jobs of a site.
type Queue struct {
	conn     *nats.Conn
	js       jetstream.JetStream
	register *nodes.Register
	// private says that it is one command's own: it lives in memory, and marks no node.
	private bool
}

// Open opens the queue of a site.
func Open(ctx context.Context, conn *nats.Conn) (q *Queue, err error) {
	q = &Queue{conn: conn}
	if q.js, err = jetstream.New(conn, jetstream.WithPublishAsyncTimeout(publishTimeout)); err == nil {
		q.register, err = nodes.Open(ctx, conn)
	}
	return q, err
}

// OpenPrivate makes a queue in the memory of a server that nobody else uses.
func OpenPrivate(ctx context.Context, conn *nats.Conn) (q *Queue, err error) {
	q = &Queue{conn: conn, register: new(nodes.Register), private: true}
	if q.js, err = jetstream.New(conn); err == nil {
		q.register.Bucket, err = q.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "jobs", Storage: jetstream.MemoryStorage})
	}
	return q, err
}

// decodeAll returns the values of the keys that match a pattern.
func decodeAll[T any](ctx context.Context, q *Queue, pattern string) ([]*T, error) {
	entries, err := q.register.Entries(ctx, pattern)
	values := make([]*T, len(entries))
	for i, entry := range entries {
		values[i] = new(T)
		err = errors.Join(err, nodes.Decode(entry, values[i]))
	}
	return values, err
}

// Jobs returns all jobs, the oldest first.
func (q *Queue) Jobs(ctx context.Context) ([]*Job, error) {
	jobs, err := decodeAll[Job](ctx, q, jobKey+">")
	slices.SortFunc(jobs, func(a, b *Job) int { return a.Submitted.Compare(b.Submitted) })
	return jobs, err
}

// Find returns the job with that ID or output folder, or without a name, the only one.
func (q *Queue) Find(ctx context.Context, name string) (*Job, error) {
	jobs, err := q.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	dir, _ := resolve(name) // most names are no folder
	var known []string
	for _, job := range jobs {
		if job.ID == name || name != "" && job.Output == dir || name == "" && len(jobs) == 1 {
			return job, nil
		}
		known = append(known, job.ID)
	}
	switch {
	case len(jobs) == 0:
		return nil, fmt.Errorf("%w: the queue is empty", ErrNoJob)
	case name == "":
		return nil, fmt.Errorf("%w is named: choose one of %s", ErrNoJob, strings.Join(known, ", "))
	}
	return nil, fmt.Errorf("%w has the name or output folder %.200q; the queue has %s", ErrNoJob, name, strings.Join(known, ", "))
}

var (
	// ErrNoJob says that a name means no job.
	ErrNoJob = errors.New("no job")
	// ErrCancelled says that a job is no longer in the queue.
	ErrCancelled = errors.New("the job was cancelled")
)

// refresh returns the job as it is now.
func (q *Queue) refresh(ctx context.Context, job *Job) (*Job, error) {
	latest, _, err := nodes.Get[Job](ctx, q.register, jobKey+job.ID)
	if err == nil && latest.Stream != job.Stream {
		err = ErrCancelled
	}
	return &latest, err
}

func (q *Queue) change(ctx context.Context, job *Job, change func(*Job)) error {
	_, err := nodes.Update(ctx, q.register, jobKey+job.ID, func(stored *Job) error {
		if stored.Stream != job.Stream {
			return ErrCancelled
		}
		change(stored)
		return nil
	})
	return err
}

// backlog returns how many of a job's tasks wait for their first worker, and how many have had one.
func (q *Queue) backlog(ctx context.Context, job *Job) (waiting, taken int, err error) {
	consumer, err := q.consumer(ctx, job)
	if err != nil {
		return 0, 0, err
	}
	return int(consumer.CachedInfo().NumPending), consumer.CachedInfo().NumAckPending, nil
}

// requestTimeout bounds a request. One that was sent to a server that has died gets no answer.
const requestTimeout = 3 * time.Second

func (q *Queue) consumer(ctx context.Context, job *Job) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := q.js.Consumer(ctx, job.Stream, consumerName)
	if err != nil {
		return nil, nodes.Unreachable{Cause: err}
	}
	return consumer, nil
}

// Persist repeats a request for as long as JetStream does not answer it.
func Persist(ctx context.Context, request func() error) error {
	for {
		err := request()
		if _, unreachable := errors.AsType[nodes.Unreachable](err); !unreachable {
			return err
		}
		if err := pause(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}
