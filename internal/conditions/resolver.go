// Package conditions finds the calibration objects of timeframes, and has the device that shares them.
package conditions

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/internal/port"
)

const (
	// leadMs is the data time before the end of an answer at which the next object is fetched.
	leadMs = 10_000
	// remembered is how many answers are kept for a condition, for timeframes that come out of order.
	remembered = 8
)

// Resolver answers for one process, one lookup at a time.
type Resolver struct {
	sources *port.ConditionSources

	lookupLock sync.Mutex
	tracks     map[trackKey]*track
	reset      struct {
		object port.Object
		payload.OrbitReset
	}

	// waitLock guards what the clients call while a server keeps a lookup waiting.
	waitLock sync.Mutex
	onWait   func(reason string)
}

type trackKey struct {
	path string
	// run is the value of the filter on runNumber, if there is one.
	run string
}

// track follows one path through time.
type track struct {
	client *ccdb.Client
	query  ccdb.Query
	// recent has the latest answer first.
	recent []*ccdb.Answer
	ahead  *prefetch
}

// prefetch is a lookup in the background. It has no answer if it failed, which the real one will then report.
type prefetch struct {
	time   int64
	done   chan struct{}
	answer *ccdb.Answer
	body   []byte
}

// NewResolver contacts nobody.
func NewResolver(sources *port.ConditionSources) *Resolver {
	return &Resolver{sources: sources, tracks: map[trackKey]*track{}}
}

// Check refuses sources that cannot be opened.
func Check(sources *port.ConditionSources) error {
	r, paths := NewResolver(sources), []string{""}
	for path := range sources.Remapped {
		paths = append(paths, path)
	}
	for _, path := range paths {
		if _, err := r.trackOf(port.Condition{Path: path}, 0); err != nil {
			return err
		}
	}
	return nil
}

// Forget has the next run resolve all afresh.
func (r *Resolver) Forget() {
	for _, t := range r.tracks {
		t.client.Close()
	}
	clear(r.tracks)
}

// trackOf returns nil for a path without a source.
func (r *Resolver) trackOf(condition port.Condition, run uint32) (*track, error) {
	key, query := trackKey{path: condition.Path}, ccdb.Query{Path: condition.Path, NotAfter: r.sources.NotAfter}
	if condition.PerRun {
		key.run = fmt.Sprint(run)
		query.Metadata = map[string]string{ccdb.KeyRun: key.run}
	}
	if base := r.sources.BaseOf(condition.Path); base != "" && r.tracks[key] == nil {
		client, err := ccdb.Open(base, ccdb.Config{
			CacheDir: r.sources.Cache, CertFile: r.sources.Certificate, KeyFile: r.sources.Key, CAFile: r.sources.Authorities, OnWait: r.noteWait,
		})
		if err != nil {
			return nil, err
		}
		r.tracks[key] = &track{client: client, query: query}
	}
	return r.tracks[key], nil
}

func (r *Resolver) noteWait(why error) {
	r.waitLock.Lock()
	defer r.waitLock.Unlock()
	if r.onWait != nil {
		r.onWait(fmt.Sprintf("the conditions database: %.500s", why))
	}
}

// reportingWaits passes on why work waits, and then that it is over.
func (r *Resolver) reportingWaits(progress func(waitReason string), work func() error) error {
	waited := false
	set := func(onWait func(string)) {
		r.waitLock.Lock()
		defer r.waitLock.Unlock()
		r.onWait = onWait
	}
	set(func(reason string) {
		if !waited {
			slog.Warn("waiting for " + reason)
		}
		waited = true
		progress(reason)
	})
	err := work()
	if set(nil); waited {
		progress("")
	}
	return err
}

// Lookup implements port.Host, given the host's Progress.
func (r *Resolver) Lookup(ctx context.Context, identity port.Identity, wanted []port.Condition, progress func(string)) (*port.Answers, error) {
	r.lookupLock.Lock()
	defer r.lookupLock.Unlock()
	answers := &port.Answers{Found: make([]port.Found, len(wanted)), Validity: port.Validity{Run: identity.Run, Time: port.Always}}
	if err := r.findReset(ctx, identity, answers, progress); err != nil {
		return nil, err
	}
	at := port.ConditionTime(answers.Validity.ResetUs, identity)
	// Conditions of several types may share a track, which only one goroutine can follow.
	sharers := map[*track][]int{}
	for i, condition := range wanted {
		t, err := r.trackOf(condition, identity.Run)
		if err != nil {
			return nil, err
		}
		sharers[t] = append(sharers[t], i)
	}
	spans := make([]port.Span, len(wanted))
	err := r.reportingWaits(progress, func() error {
		group, groupCtx := errgroup.WithContext(ctx)
		for t, indices := range sharers {
			group.Go(func() error {
				found, span, err := r.find(groupCtx, t, at, !slices.ContainsFunc(indices, func(i int) bool { return !wanted[i].Optional }), progress)
				for _, i := range indices {
					answers.Found[i], spans[i] = found, span
				}
				return err
			})
		}
		return group.Wait()
	})
	for _, span := range spans {
		answers.Validity.Time = answers.Validity.Time.Within(span)
	}
	return answers, err
}

// findReset adds the time of orbit 0 to the answers. Without it, the time of creation counts.
func (r *Resolver) findReset(ctx context.Context, identity port.Identity, answers *port.Answers, progress func(string)) error {
	t, err := r.trackOf(port.Condition{Path: payload.OrbitResetPath}, 0)
	if err != nil {
		return err
	}
	var found port.Found
	if err := r.reportingWaits(progress, func() (err error) {
		found, answers.Validity.Created, err = r.find(ctx, t, int64(identity.CreatedMs), true, progress)
		return err
	}); err != nil || found.Body == nil {
		return err
	}
	if found.Object != r.reset.object {
		if err := found.Decode(ctx, r.reset.UnmarshalBinary); err != nil {
			return err
		}
		r.reset.object = found.Object
	}
	answers.OrbitReset, answers.Validity.ResetUs = found.Object, r.reset.Microseconds
	return nil
}

// settled reports whether an answer can no longer change: it is a snapshot's, or the database is seen as it once was.
func (r *Resolver) settled(answer *ccdb.Answer) bool {
	return !strings.HasPrefix(answer.Server, "http") || r.sources.NotAfter != 0 && r.sources.NotAfter <= time.Now().UnixMilli()
}

// find returns the object for a time, and the times for which it need not be asked again.
func (r *Resolver) find(ctx context.Context, t *track, at int64, optional bool, progress func(string)) (port.Found, port.Span, error) {
	if t == nil {
		return port.Found{}, port.Always, nil
	}
	untilRecheck := port.Span{From: at, Until: at + r.sources.RecheckMs}
	answer, body, err := r.answer(ctx, t, at)
	if optional && errors.Is(err, ccdb.ErrNotFound) {
		return port.Found{}, untilRecheck, nil
	} else if err != nil {
		return port.Found{}, port.Span{}, err
	}
	span := port.Span{From: answer.HoldsFrom, Until: answer.HoldsUntil}
	switch lead := span.Until - leadMs; {
	case !r.settled(answer):
		span = span.Within(untilRecheck)
	case at < lead:
		span.Until = lead
	case span.Until > at+1: // or the server does not say when the next object begins
		t.fetchAhead(span.Until)
	}
	return port.Found{
		Object: port.Object{Path: t.query.Path, ID: answer.ID, ValidFrom: answer.From, ValidUntil: answer.Until, Created: answer.Created},
		Server: answer.Server,
		Body: func(ctx context.Context) ([]byte, error) {
			if body != nil {
				return body, nil
			}
			var read []byte
			err := r.reportingWaits(progress, func() (err error) {
				read, err = t.client.Read(ctx, answer)
				return err
			})
			return read, err
		},
	}, span, nil
}

// answer asks the source unless the answer is known. It has the body too if that was fetched ahead.
func (r *Resolver) answer(ctx context.Context, t *track, at int64) (answer *ccdb.Answer, body []byte, err error) {
	known := slices.IndexFunc(t.recent, func(a *ccdb.Answer) bool { return a.Holds(at) && r.settled(a) })
	if known >= 0 {
		return t.recent[known], nil, nil
	}
	if ahead := t.ahead; ahead != nil && at >= ahead.time {
		if <-ahead.done; ahead.answer != nil && ahead.answer.Holds(at) {
			answer, body = ahead.answer, ahead.body
		}
		t.ahead = nil
	}
	if answer == nil {
		var latest *ccdb.Answer
		if len(t.recent) > 0 {
			latest = t.recent[0]
		}
		query := t.query
		query.Time = at
		if answer, err = t.client.Lookup(ctx, query, latest); err != nil {
			return nil, nil, err
		}
	}
	t.recent = slices.Insert(t.recent[:min(len(t.recent), remembered-1)], 0, answer)
	return answer, body, nil
}

func (t *track) fetchAhead(at int64) {
	if t.ahead != nil && t.ahead.time == at || slices.ContainsFunc(t.recent, func(a *ccdb.Answer) bool { return a.Holds(at) }) {
		return
	}
	ahead, query, latest := &prefetch{time: at, done: make(chan struct{})}, t.query, t.recent[0]
	t.ahead, query.Time = ahead, at
	go func() {
		defer close(ahead.done)
		answer, err := t.client.Lookup(context.Background(), query, latest)
		if err == nil && !answer.Unchanged {
			ahead.body, err = t.client.Read(context.Background(), answer)
		}
		if err == nil {
			ahead.answer = answer
		}
	}()
}
