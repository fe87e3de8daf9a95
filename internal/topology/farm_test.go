package topology

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/driftline-dpl/driftline/internal/port"
)

// farmCatalog has a device that meets other nodes, and one with a GPU path.
type farmCatalog struct{ Catalog }

func (farmCatalog) Types(string) ([]port.Type, error) {
	return []port.Type{
		{Name: "link", Options: []port.Option{{Name: "nats", Flag: "nats"}, {Name: "node", Flag: "node"}}},
		{Name: "fast", Options: []port.Option{{Name: "gpu", Flag: GPUFlag}}},
	}, nil
}

func (farmCatalog) BuiltIn() map[string]string {
	return map[string]string{"link": "devices: [{name: link}]", "fast": "devices: [{name: fast}]"}
}

const twoGroups = `name: test
flags: {output: out, bz: -5}
slurm: {partition: online}
groups:
  - {name: in, count: 2, workflow: link, flags: {input: ["a {index} {number}/{count}", "{node}{replica}"], output: here}}
  - name: work
    count: 3
    minimum: 0
    join: yes
    workflow: [link, fast]
    memory: 2 GiB
    numa: {1: "0,2", 0: [1]}
    flags: {--senders: "{nodes:in}/{count:in}"}
    slurm: {exclusive: true, time: "1:00"}
`

func TestFarmGivesEachNodeItsArguments(t *testing.T) {
	farm, err := parseFarm("f.yaml", strings.ReplaceAll(twoGroups, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{
		"--node=in-1|--nats=URL|--bz=-5|--input=a 1 2/2|--input=in-1{replica}|--output=here|--|link",
		"--node=work-1|--nats=URL|--pipeline=fast:3|--set=fast.numa=1|--set=fast.numa=0|--set=fast.numa=1|--output=out|--bz=-5|--senders=in-0,in-1/2|--|link|fast",
	} {
		args, err := farm.RunArgs(&farm.Groups[i], 1, []string{"--nats=URL", "--untaken=x"}, farmCatalog{})
		if got := strings.Join(args, "|"); err != nil || got != want {
			t.Errorf("got %s, %v\nwant %s", got, err, want)
		}
	}
	in, work := farm.Groups[0], farm.Groups[1]
	if diff := cmp.Diff([]any{2, false, 0, true, int64(2 << 30), []string{"partition=online", "exclusive", "time=1:00"}},
		[]any{in.Minimum, in.Join, work.Minimum, work.Join, work.Memory, work.Slurm}); diff != "" {
		t.Error(diff)
	}
}

var wrongFarms = map[string]string{
	"":                                     "a farm is a mapping",
	"devices: []":                          "this is a workflow, not a farm",
	"groups:":                              "has no groups",
	"group: []":                            "did you mean groups?",
	"groups: [{name: a}]":                  "f.yaml:1: group a has no workflow",
	"groups: [{name: a.b}]":                "is no name for a farm or group",
	"groups: [{count: 1.5}]":               "not a whole number",
	"groups: [{join: maybe}]":              "neither true nor false",
	"groups: [{memory: much}]":             "not a size",
	"groups: [{flags: {node: x}}]":         "itself gives each node --node",
	"groups: [{flags: {memory: 1GB}}]":     "a key of the group",
	"groups: [{flags: {x: {index}}}]":      "in quotes",
	"groups: [{numa: {0: 0-1, 1: 1-2}}]":   "GPU 1 is already in NUMA node 0",
	"groups: [{numa: {0: 1-2}}]":           "GPU 0 is in no NUMA node",
	"groups: [{numa: {0: []}}]":            "takes a list of GPUs",
	`groups: [{slurm: {comment: "a\nb"}}]`: "line break",
	"groups: [{slurm: {nodes: 2}}]":        "count gives Slurm",

	"groups: [{name: a, workflow: x, minimum: 2}]":                               "a minimum of 2, but a count of only 1",
	"groups: [{name: a, workflow: x, gpus: 2, numa: {0: 0}}]":                    "has 2 GPUs, but numa places 1",
	"groups: [{name: a, workflow: x}, {name: a, workflow: x}]":                   "already a group a",
	"groups: [{name: a, workflow: x, count: 2048}, {name: b, workflow: x}]":      "more nodes than the limit",
	`groups: [{name: readout, workflow: x, flags: {senders: "{nodes:readot}"}}]`: "did you mean readout?",
}

func TestWrongFarms(t *testing.T) {
	for text, want := range wrongFarms {
		if _, err := parseFarm("f.yaml", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave %v, not %q", text, err, want)
		}
	}
}

func TestDigestFollowsWorkflowFilesButNotTheFolder(t *testing.T) {
	digest := func(workflow string) string {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "mine.yaml"), []byte(workflow), 0o666); err != nil {
			t.Fatal(err)
		}
		farm, err := parseFarm(filepath.Join(dir, "f.yaml"), "groups: [{name: a, workflow: [link, mine.yaml]}]")
		if err != nil {
			t.Fatal(err)
		}
		digest, err := farm.Digest(farmCatalog{})
		if err != nil {
			t.Fatal(err)
		}
		return digest
	}
	if first, same, other := digest("one"), digest("one"), digest("two"); first != same || first == other {
		t.Error(first, same, other)
	}
}

func FuzzFarm(f *testing.F) {
	f.Add(twoGroups)
	for text := range wrongFarms {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		farm, err := parseFarm("f.yaml", text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f.yaml") {
				t.Fatalf("the error names no place: %v", err)
			}
			return
		}
		for _, group := range farm.Groups {
			if args := farm.Args(group.Flags, &group, group.Count-1); len(args) != len(group.Flags) || group.Minimum > group.Count {
				t.Fatalf("%+v gave %q", group, args)
			}
		}
	})
}
