// Package dpl is what the author of a device imports.
//
// A device is a struct. Its fields declare its ports and options, and its methods do the work:
//
//	type counter struct {
//		Clusters dpl.Input[tpcdata.Clusters] `data:"TPC/CLUSTERS"`
//		Counts   dpl.Output[rowCounts]       `data:"TST/COUNTS"`
//		MinQ     uint16                      `option:"min-q" default:"5" help:"Ignore clusters below this charge."`
//	}
//
//	func (c *counter) Process(ctx context.Context, tf *dpl.Timeframe) error { ... }
//
// [Define] makes it known to a program. A device implements [Processor] or, if it keeps state
// during a run, [Starter]; the other interfaces are optional. Its methods are called one at a time.
// It logs through log/slog.
//
// A device without inputs is the workflow's source. Each call of its Process reads one timeframe
// and sets [Timeframe.Identity], or returns [ErrEndOfStream]. It may leave out any output.
//
// # Ports
//
// A field of type [Input], [Output], [AnyInput] or [AnyOutput] is a port, and so is each element
// of a slice of them. Its data tag is a descriptor, ORIGIN/DESCRIPTION[/SUBSPEC], and a word:
//
//	output            is owed for every timeframe
//	output,sporadic   comes with some timeframes
//	output,summary    sums up timeframes; only such an output can be made in Tick and Finish
//	input             is required: the device is passed over for a timeframe that lacks it
//	input,optional    may be absent, and takes sporadic outputs too
//	input,summary     takes summaries too; the device can then have no required input
//	input,merge       takes the partial summaries of a replicated device too
//
// An input's descriptor may have * for any field. If the descriptor is left out, the workflow
// gives it, under the field's name in lower case.
//
// # Types of ports
//
// The type of a port is a struct with these exported fields:
//
//   - Slices of fixed-width numbers, or of arrays of them, are the columns of a table.
//   - A [List], or a struct with the same two fields, tagged `arrow:"name,list"` is a list column.
//   - Any other struct is a further table, with a length of its own.
//   - A number, bool or string is a scalar, with one value per timeframe.
//
// The tag arrow gives a field's name, by default its Go name in lower case, and "-" leaves it out.
// The tags unit and scale go into the metadata of files.
//
// # Options
//
// A field with an option tag is an option. It is a bool, number, string, time.Duration or
// encoding.TextUnmarshaler; a pointer to one, nil unless given; or a slice, for a repeated option.
// Struct fields without tags are searched for options too. Further tags:
//
//	default   the value unless one is given
//	help      a sentence for "driftline devices"
//	required  "true" if it must be given
//	enum      the allowed values, separated by commas
//	flag      the workflow-wide flag that sets it: flag:"orbits" is --orbits
//	key       its name in --configKeyValues
//	effect    "none" if it never changes a result; "content" if it names a file or folder whose content does
package dpl
