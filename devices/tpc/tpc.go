// Package tpc has the TPC's devices, workflows and commands.
package tpc

import (
	"github.com/driftline-dpl/driftline/devices/accel"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/benchmark"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/fst"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/app"
)

// Module is all that the TPC adds to a program. Its workflows also need the modules of
// packages raw, arrowio and calibration.
var Module = app.Module{
	Devices: append([]dpl.Definition{
		clustererDevice(),
		driftMapperDevice(),
		trackerDevice(),
		compressorDevice(),
		decompressorDevice(),
		ctfReaderDevice(),
		ctfWriterDevice(),
		qcDevice,
		qcMergerDevice,
		gainCalibDevice,
	}, benchmark.Devices()...),
	Workflows: map[string]string{
		"tpc-clusters":   clustersWorkflow,
		"tpc-sync":       syncWorkflow,
		"tpc-async":      asyncWorkflow,
		"tpc-tracks":     tracksWorkflow,
		"tpc-decode":     decodeWorkflow,
		"tpc-qc":         qcWorkflow,
		"tpc-gain-calib": gainCalibWorkflow,
	},
	Commands:   []app.Command{simulateCommand, fstCommand, padMapCommand, accel.Command(stages), benchmark.Command},
	Inspectors: []app.Inspector{rawInspector, ctfInspector},
	Views:      views,
	Totals:     []string{"clusters"},
}

var fstCommand = app.Command{Name: "fst", Help: "Test the full system on simulated collisions, and measure its throughput.", Flags: new(fst.Flags)}

const clustersWorkflow = `name: tpc-clusters
devices:
  - name: tf-reader
  - name: tpc-clusterer
  - name: arrow-writer
    inputs: {data: TPC/CLUSTERS}
`
