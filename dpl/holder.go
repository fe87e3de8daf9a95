package dpl

import "github.com/driftline-dpl/driftline/internal/port"

// Holder is the type of a field that lets a device keep its inputs in the pool beyond their call,
// as a sender does until the far end has stored them. Such a device is called for every timeframe
// that has its required inputs, even if no input at all has come, and hears of a stop as a source does.
type Holder struct{}

// Fate is what became of a timeframe that was held. Its zero value is that it is stored.
type Fate struct {
	// Causes damage the timeframe, or say why it Failed.
	Causes []string
	Failed bool
	// Withdrawn is for a timeframe that turns out to lie beyond the stop of the run.
	// It then does not count as admitted, but under the total of this name.
	Withdrawn string
}

// Causes returns the first causes for which devices upstream have damaged or failed the timeframe.
func (Holder) Causes(tf *Timeframe) []string { return tf.call.Causes }

// Hold keeps the inputs of this call valid, and its timeframe without a verdict, until release is
// called, once and from any goroutine.
//
// The device keeps no more than Run.Holdable, or else a single call's inputs; if that is 0, it must
// not call Hold. Releases must not depend on further calls, and the run ends only after the last.
func (Holder) Hold(tf *Timeframe) (release func(Fate)) {
	if tf.call.Hold == nil {
		panic("dpl: Hold in a device whose Run.Holdable is 0")
	}
	settle := tf.call.Hold()
	return func(fate Fate) {
		result := port.Result{Withdrawn: fate.Withdrawn}
		for _, cause := range fate.Causes[:min(len(fate.Causes), maxDamageListed)] {
			result.Damage = append(result.Damage, clip(cause))
		}
		if fate.Failed {
			result.Failure = "it was given up"
			if len(result.Damage) > 0 {
				result.Failure, result.Damage = result.Damage[0], result.Damage[1:]
			}
		}
		settle(result)
	}
}
