package topology

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/internal/port"
)

func TestRefusals(t *testing.T) {
	set := func(values ...string) Request { return Request{Set: values} }
	for name, c := range map[string]struct {
		more    string
		request Request
		want    []string
	}{
		"unknown type":        {more: "- name: x\n  type: stagee", want: []string{"w:5:", "did you mean stage?"}},
		"unknown key":         {more: "  replica: 2", want: []string{"w:4:", "did you mean replicas?"}},
		"unknown option":      {more: "  options: {cutt: 2}", want: []string{"w:4:", "did you mean cut?"}},
		"setting as option":   {more: "  options: {nice: 2}", want: []string{"w:4:", "nice is a setting"}},
		"option as setting":   {more: "- name: usurper", want: []string{"w:4:", "name of a setting"}},
		"bad value":           {more: "  options:\n    cut: many", want: []string{"w:5:", `"many" is not a whole number`}},
		"no value":            {more: "  options:\n    cut:", want: []string{"w:5:", "not nothing"}},
		"list for one":        {more: "  options: {cut: [1, 2]}", want: []string{"w:4:", "one value"}},
		"bad name":            {more: "- name: a.b", want: []string{"w:4:", "no name for a device"}},
		"no name":             {more: "- type: stage", want: []string{"w:4:", "has no name"}},
		"repeated name":       {more: "- name: stage", want: []string{"w:4:", "at w:3"}},
		"name in two files":   {request: Request{Workflows: []string{"stages"}}, want: []string{"stages:3:", "at w:3"}},
		"workflow twice":      {request: Request{Workflows: []string{"w"}}, want: []string{"given twice"}},
		"unknown workflow":    {request: Request{Workflows: []string{"summs"}}, want: []string{"did you mean sums?"}},
		"missing executable":  {more: "  executable: missing", want: []string{"w:3:", "cannot start"}},
		"unknown port":        {more: "  inputs: {inn: TST/RAW}", want: []string{"w:4:", "did you mean in?"}},
		"bad descriptor":      {more: "  inputs: {in: TOOLONG/RAW}", want: []string{"w:4:", "ORIGIN/DESCRIPTION"}},
		"input undescribed":   {more: "- {name: relay, outputs: {out: A/B}}", want: []string{"w:4:", "inputs: {in:"}},
		"output undescribed":  {more: "- {name: relay, inputs: {in: TST/RAW}}", want: []string{"w:4:", "outputs: {out:"}},
		"wildcard for one":    {more: "  inputs: {in: TST/*}", want: []string{"w:4:", "no wildcard"}},
		"wildcard output":     {more: "  outputs: {out: TST/*}", want: []string{"w:4:", "no wildcard"}},
		"no producer":         {more: "  inputs: {in: TST/RAWW}", want: []string{"w:4:", "stage.in", "did you mean TST/RAW"}},
		"optional but given":  {more: "  inputs: {extra: TST/EXTRA}", want: []string{"w:4:", "no device makes"}},
		"nothing wired":       {more: "- name: merger", want: []string{"w:4:", "SUM/PART, which no device makes"}},
		"two producers":       {more: "- {name: again, type: stage}", want: []string{"w:4:", "again.out", "stage.out at w:3"}},
		"two sources":         {more: "- {name: two, type: source, outputs: {raw: A/B, rare: A/C}}", want: []string{"w:4:", "second source", "source at w:2"}},
		"wrong type":          {more: "- name: speller", want: []string{"w:4:", "source.raw at w:2", "{c uint8}", "{n uint32}"}},
		"sporadic":            {more: "  inputs: {in: TST/RARE}", want: []string{"w:4:", "stage.in", "source.rare", "sporadic"}},
		"summary to optional": {more: "  inputs: {extra: SUM/PART}\n- name: summer", want: []string{"w:4:", "is a summary"}},
		"summary and needed":  {more: "- name: summer\n- name: confused", want: []string{"w:5:", "tag input in optional"}},
		"unmerged":            {more: "- {name: summer, replicas: 2}", request: Request{Save: []string{"SUM/PART"}}, want: []string{"--save SUM/PART:", "tagged merge"}},
		"replicated merge":    {request: Request{Workflows: []string{"sums"}, Pipeline: []string{"summer:2,merger:2"}}, want: []string{"merger cannot be replicated"}},
		"critical consumer":   {more: "- {name: summer, expendable: true}\n- name: merger", want: []string{"w:5:", "summer is expendable"}},
		"only expendable":     {more: "- {name: summer, expendable: true}\n- {name: arrow-writer, inputs: {data: SUM/*}}", want: []string{"w:5:", "passes over"}},
		"own output":          {more: "  inputs: {extra: TST/FINE}", want: []string{"w:3:", "stage -> stage"}},
		"cycle":               {more: "  inputs: {extra: A/B}\n- {name: relay, inputs: {in: TST/FINE}, outputs: {out: A/B}}", want: []string{"stage -> relay -> stage"}},
		"replicated source":   {request: Request{Pipeline: []string{"source:2"}}, want: []string{"--pipeline source:2:", "cannot be replicated"}},
		"expendable source":   {request: set("source.expendable=true"), want: []string{"--set source.expendable=true:", "cannot be expendable"}},
		"critical sample":     {more: "  sample: 0.5", want: []string{"w:4:", "only an expendable"}},
		"sample above 1":      {more: "  expendable: true\n  sample: 10", want: []string{"w:5:", "from 0 to 1"}},
		"cpus":                {more: "  replicas: 3\n  cpus: [0, 1]", want: []string{"w:5:", "2 values for 3 replicas"}},
		"numa":                {more: "  numa: [0, 1]", want: []string{"w:4:", "2 values for 1 replicas"}},
		"bad cpus":            {more: "  cpus: 3-1", want: []string{"w:4:", "not a list of cores"}},
		"env":                 {more: "  env: [PATH]", want: []string{"w:4:", "NAME=VALUE"}},
		"wrapper pipe":        {more: "  wrapper: perf stat | less", want: []string{"w:4:", "no shell runs it"}},
		"wrapper quote":       {request: set("stage.wrapper=gdb 'x"), want: []string{"close all quotes"}},
		"no replicas":         {request: Request{Pipeline: []string{"stage:0"}}, want: []string{"--pipeline stage:0:", "from 1 to 1024"}},
		"many replicas":       {more: "  replicas: 1025", want: []string{"w:4:", "from 1 to 1024"}},
		"pipeline form":       {request: Request{Pipeline: []string{"stage"}}, want: []string{"DEVICE:N"}},
		"pipeline device":     {request: Request{Pipeline: []string{"stag:2"}}, want: []string{"--pipeline stag:2:", "did you mean stage?"}},
		"set form":            {request: set("cut=2"), want: []string{"DEVICE.OPTION=VALUE"}},
		"set device":          {request: set("stag.cut=2"), want: []string{"--set stag.cut=2:", "did you mean stage?"}},
		"set option":          {request: set("stage.replica=2"), want: []string{"did you mean replicas?"}},
		"set value":           {request: set("stage.cut=x"), want: []string{"--set stage.cut=x:", "whole number"}},
		"set unknown saver":   {request: Request{Set: []string{"save-tst-fin.name=x"}, Save: []string{"TST/FINE"}}, want: []string{"did you mean save-tst-fine?"}},
		"flag value":          {request: Request{Flags: port.Values{"cut": {"x"}}}, want: []string{"--cut:", "whole number"}},
		"flag not taken":      {request: Request{Flags: port.Values{"orbits": {"32"}}}, want: []string{"--orbits:", "no device"}},
		"key not taken":       {request: Request{ConfigKeyValues: []string{"Stage.cutt=1"}}, want: []string{"did you mean Stage.cut?"}},
		"key without value":   {request: Request{ConfigKeyValues: []string{"Stage.cut="}}, want: []string{"KEY=VALUE"}},
		"severity":            {request: Request{Severity: "loud"}, want: []string{"--severity:", "loud"}},
		"save unknown":        {request: Request{Save: []string{"tst/fine"}}, want: []string{"--save tst/fine:", "did you mean TST/FINE"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := build(chain+c.more, c.request)
			wantError(t, err, c.want...)
		})
	}
}

func TestNoSource(t *testing.T) {
	_, err := build("devices: [{name: stage}]", Request{})
	wantError(t, err, "TST/RAW, which no device makes", "no source")
}

func TestPrecedence(t *testing.T) {
	text, request := chain, Request{}
	for want, raise := range []func(){
		func() { text += "  options: {cut: 0}" },
		func() { request.Flags = port.Values{"cut": {"1"}} },
		func() { request.ConfigKeyValues = []string{" Stage.cut = 2 ;"} },
		func() { request.Set = []string{"stage.cut=9", "stage.cut=3"} },
	} {
		raise()
		if got := mustBuild(t, text, request).Devices[1].Options["cut"]; !slices.Equal(got, []string{fmt.Sprint(want)}) {
			t.Errorf("cut is %q, want %d", got, want)
		}
	}
}

func TestRepeatedOption(t *testing.T) {
	const text = "devices: [{name: source, options: {files: [x, y]}}]"
	for _, request := range []Request{
		{Set: []string{"source.files=a=1", "source.files=b"}},
		{Flags: port.Values{"input": {"a=1", "b"}}},
		{ConfigKeyValues: []string{"Source.files=[a=1, b]"}},
	} {
		if got := mustBuild(t, text, request).Devices[0].Options["files"]; !slices.Equal(got, []string{"a=1", "b"}) {
			t.Errorf("%+v gives %q", request, got)
		}
	}
}

func TestSettings(t *testing.T) {
	plan := mustBuild(t, chain+`  replicas: 8
  threads: 1
  cpus: ["0-2,5", 3]
  numa: 1
  env: {GPU: "{replica}"}
  wrapper: perf record -o 'my $HOME {replica}.data' --
  expendable: true
  sample: 0.25
`, Request{Threads: 4, Severity: "WARN", Pipeline: []string{"stage:4"}, Set: []string{"stage.replicas=2", "stage.on-error=fail"}})
	want := Settings{
		Replicas: 2, Threads: 4, Severity: slog.LevelWarn, OnError: "fail", SyncPeriod: 10 * time.Second,
		Env: []string{"GPU={replica}"}, Wrapper: []string{"perf", "record", "-o", "my $HOME {replica}.data", "--"},
		CPUs: []CPUSet{{0, 1, 2, 5}, {3}}, NUMA: []int{1}, Expendable: true, Sample: 0.25, Hold: 10 * time.Second,
	}
	if diff := cmp.Diff(want, plan.Devices[1].Settings); diff != "" {
		t.Error(diff)
	}
	if got := mustBuild(t, chain+"  wrapper: [/my tools/run]", Request{}).Devices[1].Wrapper; !slices.Equal(got, []string{"/my tools/run"}) {
		t.Errorf("a listed word became %q", got)
	}
}

// feeds spells what is wired to a device's first input.
func feeds(plan *Plan, name string) (descriptors []string) {
	device := plan.Devices[slices.IndexFunc(plan.Devices, func(d Device) bool { return d.Name == name })]
	for _, feed := range device.Feeds[0] {
		descriptors = append(descriptors, string(plan.output(feed).Descriptor))
	}
	return descriptors
}

func TestWildcards(t *testing.T) {
	plan := mustBuild(t, chain+`- {name: relay, expendable: true, inputs: {in: TST/RAW}, outputs: {out: TST/LOOSE/0x10}}
- {name: gatherer}
- {name: watcher, type: gatherer, expendable: true}
- {name: arrow-writer, inputs: {data: "*/FINE"}}`, Request{})
	for name, want := range map[string][]string{
		"gatherer":     {"TST/RAW", "TST/RARE", "TST/FINE"},
		"watcher":      {"TST/RAW", "TST/RARE", "TST/FINE", "TST/LOOSE/16"},
		"arrow-writer": {"TST/FINE"},
	} {
		if got := feeds(plan, name); !slices.Equal(got, want) {
			t.Errorf("%s takes %q, want %q", name, got, want)
		}
	}
}

func TestSave(t *testing.T) {
	plan := mustBuild(t, chain+`- {name: arrow-writer, inputs: {data: TST/FINE}}
- {name: relay, expendable: true, inputs: {in: TST/RAW}, outputs: {out: QC/FINER}}`,
		Request{Save: []string{"TST/*", "TST/RAW/0", "QC/FINER"}, Set: []string{"save-tst-rare.name=seldom"}})
	var got []string
	for _, d := range plan.Devices[4:] {
		got = append(got, fmt.Sprint(d.label(), feeds(plan, d.Name), d.Options["name"]))
	}
	want := []string{
		"save-tst-raw (arrow-writer)[TST/RAW] []",
		"save-tst-rare (arrow-writer)[TST/RARE] [seldom]",
		"save-qc-finer (arrow-writer, expendable)[QC/FINER] [qc_finer]",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// tree returns the lines of n relays, of which each reads the source or an earlier one.
func tree(n int, parent func(i int) int) []string {
	lines := []string{"- {name: source, outputs: {raw: T/0}}\n"}
	for i := 1; i <= n; i++ {
		lines = append(lines, fmt.Sprintf("- name: r%d\n  type: relay\n  inputs: {in: T/%d}\n  outputs: {out: T/%d}\n", i, parent(i), i))
	}
	return lines
}

// checkPlan makes sure of what the scheduler relies on.
func checkPlan(t interface{ Fatalf(string, ...any) }, plan *Plan) {
	for i, d := range plan.Devices {
		if d.IsSource() != (i == 0) || len(d.Feeds) != len(d.Inputs) {
			t.Fatalf("device %d is %+v", i, d)
		}
		for j, input := range d.Inputs {
			if input.Need == port.Required && len(d.Feeds[j]) == 0 {
				t.Fatalf("%s.%s is not wired", d.Name, input.Name)
			}
			for _, feed := range d.Feeds[j] {
				if feed.Device >= i || !input.Descriptor.Matches(plan.output(feed).Descriptor) {
					t.Fatalf("%s.%s at %d has the feed %+v", d.Name, input.Name, i, feed)
				}
			}
		}
	}
}

func TestOrderOfFileDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := tree(rapid.IntRange(1, 20).Draw(t, "relays"), func(i int) int { return rapid.IntRange(0, i-1).Draw(t, "parent") })
		plan, err := build("devices:\n"+strings.Join(rapid.Permutation(lines).Draw(t, "order"), ""), Request{})
		if err != nil || len(plan.Devices) != len(lines) {
			t.Fatalf("got %+v, %v", plan, err)
		}
		checkPlan(t, plan)
	})
}

func BenchmarkBuild(b *testing.B) {
	for _, n := range []int{400, 4000} {
		text := "devices:\n" + strings.Join(tree(n, func(i int) int { return i - 1 }), "")
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				mustBuild(b, text, Request{})
			}
		})
	}
}
