package topology

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const everyForm = `name: demo
devices:
  - name: source
    options:
      files: [007, 1.50, yes, "a: b", 0x10]
  - &base
    name: stage
    nice: 3
    options: {label: 'it''s # text'}
  - <<: *base
    name: other
    type: stage
    outputs:
      out: TST/OTHER
    options:
      label: |
        two
        lines
  - name: summer
    replicas: 2
    expendable: true
    sample: 0.5
  - {name: merger, expendable: true}
`

func TestScalarsKeepTheirSpellingAndAliasesMerge(t *testing.T) {
	devices := mustBuild(t, everyForm, Request{}).Devices
	got := fmt.Sprintf("%q %q %q %d", devices[0].Options["files"], devices[1].Options["label"], devices[2].Options["label"], devices[2].Nice)
	if want := `["007" "1.50" "yes" "a: b" "0x10"] ["it's # text"] ["two\nlines\n"] 3`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	want := mustBuild(t, everyForm, Request{})
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for name, change := range map[string]func(string) string{
		"CRLF":    func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":      func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"BOM":     func(s string) string { return "\ufeff" + s },
		"UTF-16":  func(s string) string { s, _ = utf16.String(s); return s },
		"markers": func(s string) string { return "--- # start\n" + s + "...\n" },
		"spaces":  func(s string) string { return strings.ReplaceAll(s, "e\n", "e \t\n") },
	} {
		got, err := Build(Request{Workflows: []string{writeFile(t, "w.yaml", change(everyForm))}}, testCatalog{})
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
		_, err = Build(Request{Workflows: []string{writeFile(t, "w.yaml", change(chain+"# comment\n\n  nicee: 1\n"))}}, testCatalog{})
		wantError(t, err, fmt.Sprintf("w.yaml:%d:", 6+strings.Count(change(""), "start")))
	}
}

func TestNameAndExecutableFollowTheFile(t *testing.T) {
	path := writeFile(t, "mine.yaml", chain+"  executable: ../bin/prog\n")
	plan, err := Build(Request{Workflows: []string{path, "more"}}, testCatalog{"more": "name: Sums\ndevices: [{name: summer}]"})
	if err != nil {
		t.Fatal(err)
	}
	if want := filepath.Join(path, "../../bin/prog"); plan.Name != "mine+Sums" || plan.Devices[1].Executable != want {
		t.Errorf("got %s with %s", plan.Name, plan.Devices[1].Executable)
	}
}

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i+1, i)
	}
	return text.String()
}

func TestMalformedAndOversizedFiles(t *testing.T) {
	for want, texts := range map[string][]string{
		"w: a workflow is a mapping":         {"", "# nothing\n"},
		"w:1: a workflow is a mapping":       {"- name: source", "just text"},
		"has no devices":                     {"name: x", "devices:", "devices: []"},
		"did you mean devices?":              {"Devices: []"},
		"devices takes a list":               {"devices: {name: source}"},
		"a device is a mapping":              {"devices: [source]"},
		"not valid YAML":                     {"devices: [", "devices:\n\t- name: a", "name: a\nname: b", "name: 'open"},
		"second YAML document":               {chain + "---\n" + chain},
		"in quotes":                          {chain + "  inputs: {in: */RAW}", chain + "  nice: !!int 1", chain + "  env: {A: {replica}}"},
		"<< takes mappings":                  {chain + "  <<: 1"},
		"non-breaking spaces":                {"name:\u00a0x\n" + chain},
		"binary data":                        {"ARROW1\x00\x00"},
		"one line":                           {"name: \"a\\nb\"\n" + chain},
		"limited to 2 MiB":                   {chain + strings.Repeat("#", maxFileBytes)},
		"nesting is deeper":                  {strings.Repeat("[", 10_000), strings.Repeat("- ", 10_000) + "a", strings.Repeat("{a: ", 10_000)},
		"more keys":                          {numbered("k%d: %d\n", maxKeys+1)},
		"more words":                         {strings.Repeat("[a,", maxTokens/3+1)},
		"more empty values":                  {strings.Repeat("-\n", 2000), strings.Repeat("- a:\n", 2000), strings.Repeat("- {a}\n", 2000), strings.Repeat("- {a: }\n", 2000)},
		"w:4: this looks like an unresolved": {chain + "<<<<<<< HEAD"},
		"key is longer":                      {strings.Repeat("k", maxKeyBytes+1) + ": 1"},
		"aliases expand":                     {"a0: &a0 x\n" + numbered("a%[1]d: &a%[1]d [*a%[2]d, *a%[2]d, *a%[2]d]\n", 100)},
		"no anchor":                          {"a: &a [*a]"},
		"more devices":                       {"devices:\n" + strings.Repeat("- a\n", maxDevices+1)},
		"more processes":                     {chain + numbered("- {name: g%d-%d, type: gatherer, replicas: 1024}\n", 16)},
	} {
		for _, text := range texts {
			_, err := build(text, Request{})
			wantError(t, err, want)
		}
	}
}

func FuzzBuild(f *testing.F) {
	f.Add(everyForm, "stage.cut=1", "summer:2", "Source.files=[a,b]", "TST/*")
	f.Add(chain+"  wrapper: a 'b c'\n  cpus: 0-3\n  env: {A: b}\n- {name: gatherer, inputs: {in: '*/*'}}", "stage.numa=0", "", "", "")
	f.Fuzz(func(t *testing.T, text, set, pipeline, keys, save string) {
		plan, err := build(text, Request{Set: strings.Fields(set), Pipeline: []string{pipeline}, ConfigKeyValues: []string{keys}, Save: []string{save}})
		if err != nil {
			if !strings.HasPrefix(err.Error(), "w:") && !strings.HasPrefix(err.Error(), "--") {
				t.Fatalf("the error points nowhere: %v", err)
			}
			return
		}
		checkPlan(t, plan)
		for _, format := range []string{"text", "dot", "mermaid"} {
			if _, err := plan.Graph(format); err != nil {
				t.Fatal(err)
			}
		}
	})
}
