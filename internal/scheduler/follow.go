package scheduler

import (
	"slices"

	"github.com/driftline-dpl/driftline/internal/port"
)

type (
	// News is to be sent to the source.
	News struct{ port.News }
	// Sync has a worker sync now.
	Sync struct{ Worker int }
)

func (News) command() {}
func (Sync) command() {}

// follower is what a source that follows its node has asked for, and has been told.
type follower struct {
	follows bool
	// hurried has the timeframes after which the writers are to sync.
	hurried []uint32
	// room was last told during this call.
	room int64
	call uint64
}

// Follow has the source told of verdicts and of its room from now on.
func (s *Scheduler) Follow() { s.follower.follows = true }

// Hurry has the writers sync as soon as they have the timeframes up to a number, and not only after their period.
func (s *Scheduler) Hurry(number uint32) {
	s.follower.hurried = append(s.follower.hurried, number)
	s.advance()
}

// firstOf keeps a message about a badly damaged timeframe small.
func firstOf(causes []string) []string { return causes[:min(len(causes), 8)] }

func (s *Scheduler) tellVerdict(v *Verdict) {
	if s.follower.follows && !s.halted {
		s.commands = append(s.commands, News{port.News{Number: v.Number, Failed: v.Outcome == Failed, Causes: firstOf(v.Causes)}})
	}
}

func (s *Scheduler) serveFollower() {
	f := &s.follower
	through := func(number uint32) bool {
		return number <= s.admitted && !slices.ContainsFunc(s.flight, func(r *round) bool { return r.number > 0 && r.number <= number })
	}
	if slices.ContainsFunc(f.hurried, through) {
		f.hurried = slices.DeleteFunc(f.hurried, through)
		for _, w := range s.workers {
			if len(w.unsynced) > 0 && !w.device.finishing {
				s.commands = append(s.commands, Sync{w.id})
			}
		}
	}
	// Once the source takes memory, it has chosen its timeframe.
	if source := s.workers[0]; f.follows && s.reading != nil && s.reading.need == 0 && source.call.wants == nil {
		if room := max(0, s.room(source.call)+s.reading.held); room != f.room || source.call.id != f.call {
			f.room, f.call = room, source.call.id
			s.commands = append(s.commands, News{port.News{Room: room}})
		}
	}
}
