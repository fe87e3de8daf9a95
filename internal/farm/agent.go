package farm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/nodes"
)

// Agent is a node's one lasting process. It fills a place in its farm or runs a batch worker, as its
// mark says. It runs only what its own copy of the farm file describes: no command comes over NATS.
type Agent struct {
	Farm        *Farm
	Name, Group string
	// Index is the place that it can fill, or negative for any of the group.
	Index   int
	Version string
	// UntilDown makes it exit when the farm goes down: the one with FarmID, or else the first that it sees.
	UntilDown bool
	FarmID    string
	// Program runs workflows and workers, and Load tells with which arguments. It is called each time that the farm comes up.
	Program string
	Load    func() (*Local, error)
	Log     *slog.Logger
	// Output takes what workflows and workers print.
	Output io.Writer

	// One goroutine keeps news and says report, and the other works. mutex guards both.
	mutex  sync.Mutex
	news   news
	report Report
	// heard is closed and replaced whenever there is news, and spoke gets a token whenever there is more to say.
	heard chan struct{}
	spoke chan struct{}
}

// Local is what the farm file on a node says.
type Local struct {
	Digest, Dir string
	// RunArgs returns the arguments of the command run for a place.
	RunArgs func(index int) ([]string, error)
	// WorkerArgs are the program's arguments for a batch worker, which drains at SIGUSR1.
	WorkerArgs []string
}

// news is what the agent last heard.
type news struct {
	*Record
	mark nodes.Mark
	// quitting is why the agent is to exit, if it is.
	quitting string
}

// offline says why the node is to have no place, if so.
func (n news) offline() string {
	switch {
	case n.quitting != "":
		return n.quitting
	case n.mark.Bad != "":
		return "it was marked bad: " + n.mark.Bad
	case n.mark.Role == nodes.Async:
		return "it was moved to async"
	}
	return ""
}

func (n news) batch() bool { return n.quitting == "" && n.mark.Bad == "" && n.mark.Role == nodes.Async }

// Run serves until the context ends, and then drains.
func (a *Agent) Run(ctx context.Context) error {
	a.news.Record, a.heard, a.spoke = new(Record), make(chan struct{}), make(chan struct{}, 1)
	a.report = Report{
		Presence: nodes.Presence{Instance: rand.Text()[:10], Version: a.Version, Movable: true},
		Farm:     a.Farm.Name, Group: a.Group, Index: a.Index,
	}
	if err := a.claimName(ctx); err != nil {
		return err
	}
	talk := &talker{Agent: a, nudged: make(chan struct{}, 1)}
	subscription, err := a.Farm.Conn.Subscribe(a.Farm.newsSubject(), talk.nudge)
	if err != nil {
		return err
	}
	defer subscription.Unsubscribe() //nolint:errcheck // fails only with the connection closed
	if err := talk.listen(ctx); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { a.hear(func(n *news) { n.quitting = terminated }) })()
	worked := make(chan struct{})
	go func() {
		defer close(worked)
		a.work()
	}()
	return talk.run(context.WithoutCancel(ctx), worked)
}

const terminated = "its agent was told to exit"

// claimName writes the first report, unless another agent of that name is speaking or comes first.
func (a *Agent) claimName(ctx context.Context) error {
	key := nodes.PresenceKey + a.Name
	var heard time.Time
	for {
		presence, entry, err := nodes.Get[nodes.Presence](ctx, a.Farm.Register, key)
		if err != nil || presence.Instance == a.report.Instance { // only the answer to the claim was lost
			return err
		}
		var revision uint64
		if entry != nil {
			revision = entry.Revision()
			switch node := (nodes.Node{Presence: presence, Seen: entry.Created()}); {
			case !node.Here() || !node.Seen.After(heard):
			case !heard.IsZero():
				return refuse("node %s already has an agent: give this one another --name", a.Name)
			default:
				heard = node.Seen
				time.Sleep(3 * nodes.Heartbeat)
				continue
			}
		}
		_, err = nodes.Retry(ctx, 2*nodes.Silence, func(ctx context.Context) (uint64, error) {
			return a.Farm.Register.Swap(ctx, key, a.report, revision)
		})
		if !errors.Is(err, nodes.ErrOvertaken) {
			return err
		}
	}
}

func (a *Agent) hear(change func(*news)) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	change(&a.news)
	close(a.heard)
	a.heard = make(chan struct{})
}

// latest returns the news, and a channel that is closed when there is more.
func (a *Agent) latest() (news, <-chan struct{}) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.news, a.heard
}

// until returns a context that ends when the news meet a condition.
func (a *Agent) until(parent context.Context, condition func(news) bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	go func() {
		defer cancel()
		for n, more := a.latest(); !condition(n); n, more = a.latest() {
			select {
			case <-more:
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, cancel
}

// note changes the report.
func (a *Agent) note(change func(*Report)) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	before := a.report
	change(&a.report)
	if a.report.Activity != before.Activity {
		a.Log.Info("node " + a.Name + " " + a.report.Activity)
	}
	if a.report.urgent(&before) {
		signal(a.spoke)
	}
}

func signal(tokens chan<- struct{}) {
	select {
	case tokens <- struct{}{}:
	default:
	}
}

// work does one thing at a time, so that a node is never online and async at once.
func (a *Agent) work() {
	var local *Local
	var loadedFor, refusal string
	var served int // the last admission
	for {
		n, more := a.latest()
		if n.ID != loadedFor || local == nil || refusal != "" {
			local, refusal = a.load(n.Record)
			loadedFor, served = n.ID, 0
			a.note(func(r *Report) { r.FarmID, r.Refusal, r.Done, r.End = n.ID, refusal, Order{}, nil })
		}
		switch m, member := n.Members[a.Name]; {
		case member && m.Instance == a.report.Instance && m.Admission != served && refusal == "":
			served = m.Admission
			a.fill(local, n.ID, m)
		case n.quitting != "":
			return
		case n.batch() && local != nil:
			a.runWorker(local)
		default:
			a.rest(n)
			<-more
		}
	}
}

func (a *Agent) load(r *Record) (local *Local, refusal string) {
	local, err := a.Load()
	switch {
	case err != nil:
		return nil, fmt.Sprintf("%.*s", maxCauseRunes, err)
	case local.Digest != r.Digest:
		return local, "its farm file or workflow files differ from those that the farm came up with"
	}
	return local, ""
}

func (a *Agent) rest(n news) {
	a.note(func(r *Report) {
		r.Busy, r.Available, r.Role, r.Activity = false, n.offline() == "", nodes.Online, "waits for a place in farm "+a.Farm.Name
		if n.mark.Role == nodes.Async {
			r.Role, r.Activity = nodes.Async, "cannot work: "+r.Refusal
		}
		if n.mark.Bad != "" {
			r.Activity = "is marked bad: " + n.mark.Bad
		}
	})
}

// workerPause is the time before a worker that has exited by itself is started again.
const workerPause = 10 * time.Second

// runWorker runs a batch worker until the node is to do something else, and drains it.
func (a *Agent) runWorker(local *Local) {
	wanted, cancel := a.until(context.Background(), func(n news) bool { return !n.batch() })
	defer cancel()
	say := func(activity string) {
		a.note(func(r *Report) { r.Busy, r.Available, r.Role, r.Activity = true, false, nodes.Async, activity })
	}
	command := exec.Command(a.Program, local.WorkerArgs...)
	command.Dir, command.Stdout, command.Stderr = local.Dir, a.Output, a.Output
	worker, err := child.StartProcess(command)
	if err == nil {
		say("works on batch jobs")
		select {
		case <-wanted.Done():
			say("finishes its batch tasks")
			a.drain(worker)
			return
		case <-worker.Done():
			err = errors.New(worker.Exit().String())
		}
	}
	say("has a batch worker that ended with " + err.Error())
	select {
	case <-wanted.Done():
	case <-time.After(workerPause):
	}
}

func (a *Agent) drain(worker *child.Process) {
	for told := false; ; {
		n, more := a.latest()
		if n.quitting != terminated {
			worker.Signal(syscall.SIGUSR1) // again and again, since one that has just started misses it
		} else if !told { // there may be no time to finish, so it hands its tasks back
			worker.Signal(syscall.SIGTERM)
			told = true
		}
		select {
		case <-worker.Done():
			return
		case <-more:
		case <-time.After(nodes.Heartbeat):
		}
	}
}
