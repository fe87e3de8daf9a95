package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
	"github.com/driftline-dpl/driftline/dpl"
)

// tfAssigner is the hub of a farm. Its timeframes have no data, only the fate of the farm's,
// so that its report and its table of timeframes are the farm's account.
type tfAssigner struct {
	network
	Senders []string      `option:"senders" flag:"senders" required:"true" help:"The readout nodes that each have a piece of every timeframe, separated by commas."`
	Late    time.Duration `option:"late" default:"10s" help:"How long a timeframe waits for its last piece, if senders skip when they are full."`

	hub *hub
}

// maxSenders keeps an assignment within one NATS message.
const maxSenders = 1000

func (a *tfAssigner) Declare() error {
	a.Senders = strings.FieldsFunc(strings.Join(a.Senders, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(a.Senders) == 0 || len(a.Senders) > maxSenders || a.Late <= 0 {
		return fmt.Errorf("option senders takes 1 to %d names, and late a time above 0", maxSenders)
	}
	for i, name := range a.Senders {
		if err := checkName("senders", name, nodeSigns); err != nil {
			return err
		}
		if slices.Contains(a.Senders[:i], name) {
			return fmt.Errorf("option senders has %s twice", name)
		}
	}
	return a.settle(timeframesChannel)
}

func (a *tfAssigner) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	_ = a.Close() // it cannot fail
	session, err := a.connect(run)
	if err != nil {
		return nil, err
	}
	run.Follow(func(dpl.News) {}) // so that a stop lets it finish the account
	a.hub, err = session.startHub(assign.Config{Senders: a.Senders, Late: a.Late})
	return &accounting{hub: a.hub}, err
}

func (a *tfAssigner) Close() error {
	if a.hub != nil {
		a.hub.conn.Close()
		a.hub = nil
	}
	return nil
}

// accounting is the assigner's state in one run.
type accounting struct {
	hub *hub
	progress
	skips skips
	// These wait for a call that does not fail, whose counts would be dropped.
	repeated, cut int64
}

func (a *accounting) Process(_ context.Context, tf *dpl.Timeframe) error {
	for stopping := tf.Stopping(); ; {
		for len(a.accounts) > 0 {
			account := &a.accounts[0]
			switch a.accounts = a.accounts[1:]; {
			case account.Cut:
				a.cut++
			case account.SkippedBy != "":
				a.skips.add(tf, account)
			default:
				a.enter(tf, account)
				return nil
			}
		}
		if a.over {
			a.count(tf)
			return dpl.ErrEndOfStream
		}
		if a.progress = a.hub.collect(tf); len(a.accounts) > 0 || a.over {
			continue
		}
		tf.Wait(a.waiting)
		select {
		case <-a.hub.changed:
		case <-a.hub.closed:
		case <-stopping:
			stopping = nil
			a.hub.stop()
		}
	}
}

// enter makes the call's timeframe stand for one of the farm's.
func (a *accounting) enter(tf *dpl.Timeframe, account *assign.Account) {
	tf.Identity = account.Identity
	if tf.Source = sourceOf(account.Place.String(), account.RepeatOf); account.RepeatOf.Node != "" {
		a.repeated++
	}
	if account.Failed {
		tf.Fail(errors.New(strings.Join(account.Causes, "; ")))
		return
	}
	for _, cause := range account.Causes {
		tf.Damage(errors.New(cause))
	}
	a.count(tf)
}

func (a *accounting) count(tf *dpl.Timeframe) {
	a.skips.report(tf)
	tf.Count("repeated", a.repeated)
	tf.Count(notAdmitted, a.skips.total)
	tf.Count(cutByStop, a.cut)
	a.repeated, a.cut, a.skips.total = 0, 0, 0
}

func (a *accounting) Finish(context.Context, *dpl.Timeframe) error {
	return a.err
}
