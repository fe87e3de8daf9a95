package supervisor

import (
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/scheduler"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// phase is what a replica spends its time on.
type phase uint8

const (
	idle phase = iota
	working
	awaitingMemory
	awaitingOutside
	phases
)

// meter times one replica. Its times count from the supervisor's start.
type meter struct {
	phase phase
	since time.Duration
	spent [phases]time.Duration
	// queued is how long its calls had their inputs before they began.
	queued time.Duration

	// shares is the recent part of its time in each phase, and atBeat what was spent by the last beat.
	shares [phases]float64
	atBeat [phases]time.Duration
	// perTimeframe is how long its recent timeframes took.
	perTimeframe time.Duration

	// call is the one in hand, and ahead has those that were sent to wait behind it.
	call  timedCall
	ahead []timedCall
}

// timedCall is empty unless it is for a timeframe.
type timedCall struct {
	Span
	// trace is set if the timeframe is traced.
	trace trace.Span
}

// Span is one call for a timeframe. Its times are seconds since the supervisor's start.
type Span struct {
	Process   int     `json:"process"`
	Timeframe uint32  `json:"tf"`
	Ready     float64 `json:"ready"`
	Start     float64 `json:"start"`
	// End is 0 for one that is under way.
	End    float64 `json:"end"`
	Faulty bool    `json:"faulty,omitempty"`
}

// keptSpans bounds the timeline.
const keptSpans = 2048

func (m *meter) enter(next phase, now time.Duration) {
	m.spent[m.phase] += now - m.since
	m.phase, m.since = next, now
}

// recentTime is about how far back a meter's shares look.
const recentTime = 2 * time.Second

func (m *meter) beat(now, gap time.Duration) {
	m.enter(m.phase, now)
	weight := float64(gap) / float64(min(now, gap+recentTime))
	for phase, spent := range m.spent {
		m.shares[phase] += weight * (min(1, float64(spent-m.atBeat[phase])/float64(gap)) - m.shares[phase])
	}
	m.atBeat = m.spent
}

// call sends a call, and starts timing it unless it has to wait for another.
func (s *supervisor) call(slot *slot, call scheduler.Call) {
	var timed timedCall
	if call.Occasion == port.OnTimeframe {
		timed = timedCall{Span{Process: slot.worker, Timeframe: call.Number, Ready: call.ReadyAt.Seconds()}, s.traceCall(slot, call)}
	}
	if call.Ahead {
		slot.meter.ahead = append(slot.meter.ahead, timed)
	} else {
		slot.meter.begin(timed, s.now)
	}
	s.assign(slot.process, &wire.Down{Call: call.Call}, call.Ahead)
}

func (m *meter) begin(call timedCall, now time.Duration) {
	m.enter(working, now)
	if m.call = call; call.Timeframe > 0 {
		m.call.Start = now.Seconds()
		m.queued += time.Duration((m.call.Start - m.call.Ready) * 1e9)
	}
}

// endCall notes an answer, or with nil that the process is gone.
func (s *supervisor) endCall(slot *slot, done *wire.Done) {
	m := &slot.meter
	m.enter(idle, s.now)
	if atEnd := done != nil && slot.device.IsSource() && done.Identity == nil; m.call.Timeframe > 0 && !atEnd {
		m.call.End, m.call.Faulty = s.now.Seconds(), done == nil || done.Result.Failure != "" || done.Result.Damage != nil
		took := time.Duration((m.call.End - m.call.Start) * 1e9)
		if m.perTimeframe == 0 {
			m.perTimeframe = took
		}
		m.perTimeframe += (took - m.perTimeframe) / 8
		s.timeline[s.spans%keptSpans] = m.call.Span
		s.spans++
		endTrace(m.call.trace, done)
	}
	if m.call = (timedCall{}); done == nil {
		m.ahead = nil
	} else if len(m.ahead) > 0 {
		slot.process.setToWork()
		slot.process.called = slot.process.since
		m.begin(m.ahead[0], s.now)
		m.ahead = slices.Delete(m.ahead, 0, 1)
	}
}

// recentSpans returns the last calls, and then those under way.
func (s *supervisor) recentSpans() (spans []Span) {
	for i := max(0, s.spans-keptSpans); i < s.spans; i++ {
		spans = append(spans, s.timeline[i%keptSpans])
	}
	for _, slot := range s.slots {
		if slot.meter.call.Timeframe > 0 {
			spans = append(spans, slot.meter.call.Span)
		}
	}
	return spans
}

// saturated is the share of its time from which a replica counts as fully used.
const saturated = 0.8

// diagnose names the device that holds the others up, if one does, and says why.
func (s *supervisor) diagnose() (bottleneck, reason string) {
	if s.run == nil || !s.run.admitting || s.scheduler.Drained() {
		return "", ""
	}
	var busiest, starved *slot
	queuedAt := s.scheduler.Bottleneck()
	// A queue says most. Without one, the share of time in work does.
	rank := func(slot *slot) float64 {
		used := slot.meter.shares[working] + slot.meter.shares[awaitingOutside]
		if slot.device.Name == queuedAt && s.scheduler.Queued(slot.deviceIndex) > 1 {
			used++
		}
		if p := slot.process; p != nil && p.waitReason != "" && !slot.device.IsSource() {
			used += 2
		}
		return used
	}
	for _, slot := range s.slots {
		if slot.device.Expendable || slot.process == nil {
			continue
		}
		if slot.process.warned {
			return slot.device.Name, fmt.Sprintf("%s has made no progress for %s (%s)%s.",
				slot.name, time.Since(slot.process.since).Round(time.Second), s.inHand(slot.process), frozenHint(slot.process))
		}
		if busiest == nil || rank(slot) > rank(busiest) {
			busiest = slot
		}
		if starved == nil || slot.meter.shares[awaitingMemory] > starved.meter.shares[awaitingMemory] {
			starved = slot
		}
	}
	if busiest == nil {
		return "", ""
	}
	reason = s.explainLoad(busiest)
	if share := starved.meter.shares[awaitingMemory]; share > 0.2 && rank(busiest) < saturated {
		reason += fmt.Sprintf(" %s waits for memory %.0f %% of the time: a larger --memory would help.", starved.name, 100*share)
	}
	return busiest.device.Name, reason
}

func (s *supervisor) explainLoad(slot *slot) string {
	d, m := slot.device, &slot.meter
	if reason := slot.process.waitReason; reason != "" {
		return fmt.Sprintf("%s waits for %s.", slot.name, reason)
	}
	if m.shares[awaitingOutside] > m.shares[working] && d.IsSource() {
		return fmt.Sprintf("The workflow keeps up: %s waits for input %.0f %% of the time.", d.Name, 100*m.shares[awaitingOutside])
	}
	took := m.perTimeframe
	if m.call.Timeframe > 0 {
		took = max(took, s.now-time.Duration(m.call.Start*1e9))
	}
	reason := fmt.Sprintf("%s is busy %.0f %% of the time, at %s per timeframe", d.Name, 100*m.shares[working], twoDigits(took))
	if queued := s.scheduler.Queued(slot.deviceIndex); queued > 0 {
		reason += fmt.Sprintf(", with %d waiting for it", queued)
	}
	return reason + "."
}

func twoDigits(d time.Duration) time.Duration {
	unit := time.Microsecond
	for unit*100 <= d {
		unit *= 10
	}
	return d.Round(unit)
}
