package jobs

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/driftline-dpl/driftline/internal/nodes"
)

const (
	mostUnusableListed = 100
	publishWindow      = 2000
	publishTimeout     = 30 * time.Second
)

// Submit pins the job in its folder, and queues the tasks that are neither done nor queued. It returns their number.
func (q *Queue) Submit(ctx context.Context, job *Job, survey *Survey) (added int, err error) {
	if err := survey.savePin(); err != nil {
		return 0, err
	}
	if err := q.succeed(ctx, job); err != nil {
		return 0, err
	}
	stream, err := q.createStream(ctx, job)
	if err != nil {
		return 0, err
	}
	job.Submitted, job.Submitting = time.Now(), true
	job.Unusable, job.UnusableCount = survey.unusable[:min(len(survey.unusable), mostUnusableListed)], len(survey.unusable)
	if err := q.register.Put(ctx, jobKey+job.ID, job); errors.Is(err, nats.ErrMaxPayload) {
		return 0, errors.New("the workflow and its options are larger than the NATS server's max_payload")
	} else if err != nil {
		return 0, err
	}
	// A task leaves the stream only once it is set aside or committed, so in this order none is overlooked.
	tasks, err := queuedTasks(ctx, stream, job)
	if err != nil {
		return 0, err
	}
	if err := survey.output.sweep(func(number int) bool { return tasks[number] }); err != nil {
		return 0, err
	}
	troubles, err := q.troubles(ctx, job)
	if err != nil {
		return 0, err
	}
	present, err := survey.output.names()
	if err != nil {
		return 0, err
	}
	var missing []Task
	for _, number := range survey.named {
		if task := survey.task(number); !tasks[number] && !present[task.Folder] {
			missing, tasks[number] = append(missing, task), true
		}
	}
	job.Found = 0
	for number, entry := range survey.pin.Entries {
		if trouble := troubles[number]; present[entry.Folder] {
			tasks[number] = true
			job.Found++
		} else if trouble != nil && trouble.SetAside() {
			tasks[number] = true
		}
	}
	for number, done := range survey.done {
		if done.damage != "" && troubles[number] == nil {
			if err := q.register.Put(ctx, job.troubleKey(number), Trouble{Task: survey.task(number), Damage: done.damage}); err != nil {
				return 0, err
			}
		}
	}
	if job.Found == 0 {
		spread(missing)
	}
	if added, err = q.enqueue(ctx, job, missing, troubles); err != nil {
		return added, err
	}
	job.Total, job.Submitting = len(tasks), false
	return added, q.change(ctx, job, func(stored *Job) { stored.Total, stored.Found, stored.Submitting = job.Total, job.Found, false })
}

// succeed has the job go on from an earlier submission, and removes one whose output folder has since been deleted.
func (q *Queue) succeed(ctx context.Context, job *Job) error {
	job.Stream = "driftline-" + job.ID + "-" + rand.Text()[:8]
	jobs, err := q.Jobs(ctx)
	for _, earlier := range jobs {
		if earlier.ID == job.ID {
			job.Stream, job.Slurm, job.Blame, job.Total, job.Found = earlier.Stream, earlier.Slurm, earlier.Blame, earlier.Total, earlier.Found
		} else if earlier.Output == job.Output {
			err = errors.Join(err, q.remove(ctx, earlier))
		}
	}
	return err
}

func (q *Queue) createStream(ctx context.Context, job *Job) (jetstream.Stream, error) {
	// With a subject for each task, the stream itself refuses one that it has.
	config := jetstream.StreamConfig{
		Name: job.Stream, Subjects: []string{job.subjects() + "*"}, Retention: jetstream.WorkQueuePolicy,
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
	}
	if q.private {
		config.Storage = jetstream.MemoryStorage
	} else if status, err := q.register.Bucket.Status(ctx); err != nil {
		return nil, err
	} else {
		config.Replicas = status.Config().Replicas
	}
	stream, err := q.js.CreateOrUpdateStream(ctx, config)
	if err == nil {
		_, err = stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
			Durable: consumerName, AckPolicy: jetstream.AckExplicitPolicy, AckWait: job.Lease, MaxAckPending: -1, MaxWaiting: 1 << 16,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("making the job's JetStream stream: %w", err)
	}
	return stream, nil
}

func queuedTasks(ctx context.Context, stream jetstream.Stream, job *Job) (map[int]bool, error) {
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(job.subjects()+"*"))
	if err != nil {
		return nil, err
	}
	queued := map[int]bool{}
	for subject := range info.State.Subjects {
		if number, err := strconv.Atoi(strings.TrimPrefix(subject, job.subjects())); err == nil {
			queued[number] = true
		}
	}
	return queued, nil
}

func (q *Queue) troubles(ctx context.Context, job *Job) (map[int]*Trouble, error) {
	all, err := decodeAll[Trouble](ctx, q, job.troubleKeys())
	byNumber := make(map[int]*Trouble, len(all))
	for _, trouble := range all {
		byNumber[trouble.Number] = trouble
	}
	return byNumber, err
}

// enqueue puts tasks in the stream, and forgets their earlier trouble. It returns how many were not there already.
func (q *Queue) enqueue(ctx context.Context, job *Job, tasks []Task, troubles map[int]*Trouble) (added int, err error) {
	for window := range slices.Chunk(tasks, publishWindow) {
		answers := make([]jetstream.PubAckFuture, len(window))
		for i, task := range window {
			encoded, _ := json.Marshal(task) // strings always encode
			if answers[i], err = q.js.PublishAsync(job.subject(task.Number), encoded); err != nil {
				return added, err
			}
		}
		for i, answer := range answers {
			select {
			case ack := <-answer.Ok():
				if added++; troubles[window[i].Number] != nil {
					err = q.forgetTrouble(ctx, job, window[i], ack.Sequence)
				}
			case err = <-answer.Err():
				if strings.Contains(err.Error(), "maximum messages per subject") { // its code is that of any failure to store
					err = nil
				}
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
			if err != nil {
				return added, fmt.Errorf("queueing %s: %w; repeat the command", window[i].Input, err)
			}
		}
	}
	return added, nil
}

// forgetTrouble leaves alone what a worker has already recorded for the new message.
func (q *Queue) forgetTrouble(ctx context.Context, job *Job, task Task, sequence uint64) error {
	_, err := q.updateTrouble(ctx, job, task, sequence, func(*Trouble) {})
	return err
}

func (q *Queue) updateTrouble(ctx context.Context, job *Job, task Task, sequence uint64, change func(*Trouble)) (Trouble, error) {
	return nodes.Update(ctx, q.register, job.troubleKey(task.Number), func(trouble *Trouble) error {
		if trouble.Sequence != sequence {
			*trouble = Trouble{Task: task, Sequence: sequence}
		}
		change(trouble)
		return nil
	})
}

// Retry queues the tasks that were set aside, and returns their number.
func (q *Queue) Retry(ctx context.Context, job *Job) (int, error) {
	troubles, err := q.troubles(ctx, job)
	if err != nil {
		return 0, err
	}
	var tasks []Task
	for _, trouble := range troubles {
		if trouble.SetAside() {
			tasks = append(tasks, trouble.Task)
		}
	}
	slices.SortFunc(tasks, func(a, b Task) int { return a.Number - b.Number })
	return q.enqueue(ctx, job, tasks, troubles)
}

// NoteSlurm records a Slurm job that serves the job.
func (q *Queue) NoteSlurm(ctx context.Context, job *Job, id string) error {
	return q.change(ctx, job, func(stored *Job) { stored.Slurm = append(stored.Slurm, id) })
}

// Cancel takes a job out of the queue, which stops its workers. What is committed stays.
// If nothing is, the folder may take other options.
func (q *Queue) Cancel(ctx context.Context, job *Job) error {
	if err := q.remove(ctx, job); err != nil {
		return err
	}
	return output(job.Output).unpin()
}

func (q *Queue) remove(ctx context.Context, job *Job) error {
	if err := q.register.Bucket.Purge(ctx, jobKey+job.ID); err != nil {
		return err
	}
	if err := q.js.DeleteStream(ctx, job.Stream); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	bucket := q.register.Bucket.Bucket()
	records, err := q.js.Stream(ctx, "KV_"+bucket)
	for _, keys := range []string{job.troubleKeys(), job.workerKey(">")} {
		if err == nil {
			err = records.Purge(ctx, jetstream.WithPurgeSubject("$KV."+bucket+"."+keys))
		}
	}
	return err
}
