package scheduler

import (
	"slices"

	"github.com/driftline-dpl/driftline/internal/port"
)

// store has a device's kept outputs. While they are up to date, it answers in the device's place.
type store struct {
	// values is indexed by output, and nil if the device has to be called.
	values []*value
	// inputs has the serials of the values that they were made from.
	inputs []uint64
	// validity is nil if they last for the run.
	validity *port.Validity
	used     []port.Object
}

func serialsOf(t *task) (serials []uint64) {
	for _, input := range t.inputs {
		serials = append(serials, input.value.serial)
	}
	slices.Sort(serials)
	return serials
}

func (k *store) serves(t *task) bool {
	return k.values != nil && t.occasion == port.OnTimeframe &&
		(k.validity == nil || k.validity.Covers(t.round.verdict.Identity)) && slices.Equal(k.inputs, serialsOf(t))
}

func (s *Scheduler) answerFromStore(t *task) {
	k := t.device.store
	for _, v := range k.values {
		hold(v)
	}
	if !t.device.Expendable {
		t.round.verdict.use(k.used)
	}
	s.answer(t, k.values)
}

// hold is a producer's hold on a value, if there is one.
func hold(v *value) {
	if v == nil {
		return
	}
	if v.holders++; v.round != nil {
		v.criticalHolders++
	}
}

// restock replaces the store by the outputs of a call, and returns what the call's timeframe gets.
func (s *Scheduler) restock(c *call, result *port.Result, values []*value) []*value {
	d := c.device
	for _, v := range values {
		if v == nil {
			continue
		}
		s.lastSerial++
		if v.serial = s.lastSerial; v.round != nil {
			s.chargeRound(v.round, -v.bytes, -v.bytes)
			v.round = &s.keeping
			s.chargeRound(v.round, v.bytes, v.bytes)
		}
	}
	fresh := store{values: values, inputs: serialsOf(c.task), used: result.Used}
	sound := result.Failure == "" && result.Damage == nil && d.replicas[0].up
	if keep := result.Keep; keep != nil {
		fresh.validity = &keep.Validity
		for _, i := range keep.Unchanged {
			if values[i] == nil && d.store.values != nil {
				values[i] = d.store.values[i]
				hold(values[i])
			}
		}
	} else {
		for i, v := range values {
			sound = sound && (v != nil || len(d.outputs[i].edges) == 0)
		}
	}
	// What is not sound serves no other timeframe, which would not hear of the fault.
	if s.emptyStore(d); sound {
		*d.store = fresh
		for _, v := range values {
			if hold(v); v != nil && d.Expendable {
				d.share += v.bytes
			}
		}
	}
	return values
}

func (s *Scheduler) emptyStore(d *device) {
	if d.store == nil {
		return
	}
	for _, v := range d.store.values {
		if v != nil {
			s.letGo(v, d)
		}
	}
	*d.store = store{}
}
