package topology

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestGraph(t *testing.T) {
	plan := mustBuild(t, "name: 'a \"b\" \\'\n"+chain+"- {name: my_qc, type: summer, replicas: 2, expendable: true, sample: 0.1}", Request{})
	for format, want := range map[string]string{
		"text": `workflow a "b" \

source
  out  TST/RAW
  out  TST/RARE (sporadic, unused)

stage
  in   TST/RAW from source
  in   TST/EXTRA (optional, not wired)
  out  TST/FINE (unused)

my_qc (summer, 2 replicas, expendable, samples 0.1)
  in   TST/RAW from source
  out  SUM/PART (summary, unused)
`,
		"dot": `digraph "a \"b\" \\" {
  rankdir=LR;
  node [shape=box];
  d0 [label="source"];
  d1 [label="stage"];
  d2 [label="my_qc (summer, 2 replicas, expendable, samples 0.1)", style=dashed];
  d0 -> d1 [label="TST/RAW"];
  d0 -> d2 [label="TST/RAW", style=dashed];
}
`,
		"mermaid": `flowchart LR
  d0["source"]
  d1["stage"]
  d2["my#95;qc (summer, 2 replicas, expendable, samples 0.1)"]
  d0 -->|"TST/RAW"| d1
  d0 -.->|"TST/RAW"| d2
`,
	} {
		got, err := plan.Graph(format)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", format, err, diff)
		}
	}
	_, err := plan.Graph("mermade")
	wantError(t, err, "did you mean mermaid?")
}
