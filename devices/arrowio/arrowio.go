// Package arrowio saves any output of a workflow in Arrow IPC files, and replays such files.
//
// A value has a part for each of its tables and one for its scalars, and each part has its own
// series of files:
//
//	STEM[-NODE]-000001.arrow                    the main table
//	STEM.tables/TABLE[-NODE]-000001.arrow       a further table, or the scalars
//
// Files with the same number hold the same timeframes. The reader goes by their metadata, not their names.
package arrowio

import (
	"fmt"
	"strings"

	"github.com/driftline-dpl/driftline/dpl"
)

// devices are arrow-writer and arrow-reader.
var devices = []dpl.Definition{
	dpl.Define[writer]("arrow-writer", "Saves outputs of any type as Arrow IPC files."),
	dpl.Define[reader]("arrow-reader", "Replays what arrow-writer saved, as the source of a workflow."),
}

// Keys in the metadata of a file's schema.
const (
	keyPrefix     = "driftline."
	descriptorKey = keyPrefix + "descriptor"
	cadenceKey    = keyPrefix + "cadence"
	nodeKey       = keyPrefix + "node"
	// partKey and partsKey say which of how many parts the file holds, counting from 1.
	partKey  = keyPrefix + "part"
	partsKey = keyPrefix + "parts"
	// serialKey is the number in the file's name.
	serialKey = keyPrefix + "file"
)

const (
	// timeframeColumn comes first in every file. It is also a key in the metadata of each
	// record batch, which is all that tells an empty value from an absent one.
	timeframeColumn = "tf"
	// summaryColumn follows it for summaries, and numbers them from 1.
	summaryColumn = "summary"

	timeframesStem = "timeframes"
	tablesSuffix   = ".tables"
	extension      = ".arrow"
	serialDigits   = 6
)

func fileName(base, node string, serial int) string {
	return fmt.Sprintf("%s-%0*d%s", joinNode(base, node), serialDigits, serial, extension)
}

// filePattern matches what fileName returns for any serial number.
func filePattern(base, node string) string {
	return joinNode(base, node) + "-" + strings.Repeat("[0-9]", serialDigits) + extension
}

func joinNode(base, node string) string {
	if node == "" {
		return base
	}
	return base + "-" + node
}
