package dpl

import "github.com/driftline-dpl/driftline/internal/port"

// Holder is the type of a field that lets a device keep its inputs in the pool beyond their call,
// as a sender does until the far end has stored them. Such a device is called for every timeframe
// that has its required inputs, even if no input at all has come.
type Holder struct{}

// Causes returns the first causes for which devices upstream have damaged or failed the timeframe.
func (Holder) Causes(tf *Timeframe) []string { return tf.call.Causes }

// Hold keeps the inputs of this call valid, and its timeframe without a verdict, until release is
// called, once and from any goroutine. Causes given to it damage the timeframe, or fail it.
//
// The device keeps no more than Run.Holdable, or else a single call's inputs; if that is 0, it must
// not call Hold. Releases must not depend on further calls, and the run ends only after the last.
func (Holder) Hold(tf *Timeframe) (release func(failed bool, causes ...string)) {
	if tf.call.Hold == nil {
		panic("dpl: Hold in a device whose Run.Holdable is 0")
	}
	settle := tf.call.Hold()
	return func(failed bool, causes ...string) {
		var result port.Result
		for _, cause := range causes[:min(len(causes), maxDamageListed)] {
			result.Damage = append(result.Damage, clip(cause))
		}
		if failed {
			result.Failure = "it was given up"
			if len(causes) > 0 {
				result.Failure, result.Damage = result.Damage[0], result.Damage[1:]
			}
		}
		settle(result)
	}
}
