package fst

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/goccy/go-yaml"
)

const (
	farmName     = "fst"
	readoutNodes = 2
	// smallPool is for the nodes that get no raw data.
	smallPool = 64 << 20
	// peerTimeout is how long a dead node goes unnoticed. A busy machine must not pass for one.
	peerTimeout = 20 * time.Second
)

// The groups, in the order in which data flow.
const (
	readoutGroup    = "readout"
	assignerGroup   = "assigner"
	processingGroup = "processing"
	qcGroup         = "qc"
)

var farmWorkflows = map[string]string{
	"histograms.yaml": `devices:
  - {name: tpc-qc, expendable: true, threads: 1}
  - {name: sender, expendable: true, inputs: {data: TPC/QCPART}}
`,
	"sum.yaml": `devices:
  - {name: receiver, options: {data: TPC/QCPART, senders: 0, min-free: 1MiB}}
  - {name: tpc-qc-merger, options: {period: 0s}}
  - {name: arrow-writer, inputs: {data: TPC/QC}}
`,
}

type farmGroup struct {
	Name     string   `yaml:"name"`
	Count    int      `yaml:"count"`
	Minimum  int      `yaml:"minimum"`
	Join     bool     `yaml:"join,omitempty"`
	Workflow []string `yaml:"workflow,flow"`
	Memory   int64    `yaml:"memory"`
	Flags    runFlags `yaml:"flags"`
}

// writeFarm writes the farm file and its workflows, and returns its groups.
func (t *test) writeFarm() ([]farmGroup, error) {
	output := func(group string) runFlags { return runFlags{}.add("output", filepath.Join(farmDir, group)) }
	groups := []farmGroup{{
		Name: readoutGroup, Count: readoutNodes, Minimum: readoutNodes, Workflow: []string{"tf-sender"}, Memory: t.readoutMemory(),
		Flags: t.addInput(output(readoutGroup)).add("set", "tf-reader.share={number}/{count}"),
	}, {
		Name: assignerGroup, Count: 1, Minimum: 1, Workflow: []string{"tf-assigner"}, Memory: smallPool,
		Flags: output(assignerGroup).add("senders", "{nodes:"+readoutGroup+"}"),
	}, {
		Name: processingGroup, Count: t.Nodes, Minimum: 1, Join: true, Memory: int64(t.Memory),
		Workflow: []string{"tpc-sync", "tf-builder", "tpc-gain-calib", filepath.Join(farmDir, "histograms.yaml")},
		Flags:    t.onlineFlags("{node}").add("set", "tf-builder.min-free=1MiB"),
	}, {
		Name: qcGroup, Count: 1, Minimum: 1, Workflow: []string{filepath.Join(farmDir, "sum.yaml")}, Memory: smallPool, Flags: output(qcGroup),
	}}
	text, err := yaml.Marshal(yaml.MapSlice{
		{Key: "name", Value: farmName},
		{Key: "flags", Value: runFlags{}.add("patience", patience).add("peer-timeout", peerTimeout).add("stop-timeout", patience)},
		{Key: "groups", Value: groups},
	})
	err = errors.Join(err, os.Mkdir(t.folder.path(farmDir), 0o777), os.WriteFile(t.folder.path(farmFile), text, 0o666))
	for name, text := range farmWorkflows {
		err = errors.Join(err, os.WriteFile(t.folder.path(farmDir, name), []byte(text), 0o666))
	}
	if err != nil {
		return nil, fmt.Errorf("writing the farm: %w", err)
	}
	return groups, nil
}
