package topology

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
)

type (
	numbers struct{ N []uint32 }
	letters struct{ C []uint8 }
	idle    struct{}
)

func (idle) Process(context.Context, *dpl.Timeframe) error { return nil }

type (
	source struct {
		idle
		Raw   dpl.Output[numbers] `data:"TST/RAW"`
		Rare  dpl.Output[numbers] `data:"TST/RARE,sporadic"`
		Files []string            `option:"files" flag:"input" key:"Source.files"`
	}
	stage struct {
		idle
		In    dpl.Input[numbers]  `data:"TST/RAW"`
		Extra dpl.Input[numbers]  `data:"TST/EXTRA,optional"`
		Out   dpl.Output[numbers] `data:"TST/FINE"`
		Cut   int                 `option:"cut" default:"1" flag:"cut" key:"Stage.cut"`
		Label string              `option:"label"`
	}
	relay struct {
		idle
		In  dpl.Input[numbers]
		Out dpl.Output[numbers]
	}
	speller struct {
		idle
		In dpl.Input[letters] `data:"TST/RAW"`
	}
	gatherer struct {
		idle
		In dpl.Input[numbers] `data:"TST/*,optional"`
	}
	summer struct {
		idle
		In  dpl.Input[numbers]  `data:"TST/RAW"`
		Sum dpl.Output[numbers] `data:"SUM/PART,summary"`
	}
	merger struct {
		idle
		Parts dpl.Input[numbers]  `data:"SUM/PART,merge"`
		Sum   dpl.Output[numbers] `data:"SUM/ALL,summary"`
	}
	confused struct {
		idle
		In  dpl.Input[numbers] `data:"TST/RAW"`
		Sum dpl.Input[numbers] `data:"SUM/PART,summary"`
	}
	usurper struct {
		idle
		Threads int `option:"threads"`
	}
	writer struct {
		idle
		Data dpl.AnyInput `data:",summary"`
		Name string       `option:"name"`
	}
)

var definitions = []dpl.Definition{
	dpl.Define[source]("source", ""), dpl.Define[stage]("stage", ""), dpl.Define[relay]("relay", ""),
	dpl.Define[speller]("speller", ""), dpl.Define[gatherer]("gatherer", ""), dpl.Define[summer]("summer", ""),
	dpl.Define[merger]("merger", ""), dpl.Define[confused]("confused", ""), dpl.Define[usurper]("usurper", ""),
	dpl.Define[writer]("arrow-writer", ""),
}

// testCatalog has the devices above in every executable but one named "missing".
type testCatalog map[string]string

func (testCatalog) Types(executable string) (types []port.Type, err error) {
	if filepath.Base(executable) == "missing" {
		return nil, errors.New("cannot start " + executable)
	}
	for _, definition := range definitions {
		types = append(types, port.Unseal(definition).Type)
	}
	return types, nil
}

func (testCatalog) Describe(_, deviceType string, options port.Values) (port.Description, error) {
	for _, definition := range definitions {
		if definition := port.Unseal(definition); definition.Name == deviceType {
			device, err := definition.New(options)
			if err != nil {
				return port.Description{}, err
			}
			return device.Description(), nil
		}
	}
	panic("asked for the unknown type " + deviceType)
}

func (c testCatalog) BuiltIn() map[string]string { return c }

// chain is a workflow whose lines 2 and 3 are a source and a stage. Further devices start on line 4.
const chain = "devices:\n- name: source\n- name: stage\n"

// build makes a plan of the text, as the workflow w, and of those that the request names.
func build(text string, request Request) (*Plan, error) {
	request.Workflows = append([]string{"w"}, request.Workflows...)
	return Build(request, testCatalog{"w": text, "sums": "devices:\n- name: summer\n- name: merger\n", "stages": "\ndevices:\n- name: stage\n"})
}

func mustBuild(tb testing.TB, text string, request Request) *Plan {
	tb.Helper()
	plan, err := build(text, request)
	if err != nil {
		tb.Fatal(err)
	}
	return plan
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, err)
		}
	}
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}
