package topology

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// Graph draws the plan in one of the formats text, dot and mermaid.
func (p *Plan) Graph(format string) (string, error) {
	var out strings.Builder
	switch strings.ToLower(format) {
	case "text":
		p.writeText(&out)
	case "dot":
		p.writeDOT(&out)
	case "mermaid":
		p.writeMermaid(&out)
	default:
		return "", fmt.Errorf("unknown graph format %q%s", format, suggest.Hint(format, []string{"text", "dot", "mermaid"}))
	}
	return out.String(), nil
}

// remark returns the non-empty words in brackets, after a space.
func remark(words ...string) string {
	if words = fields(words, ","); len(words) > 0 {
		return " (" + strings.Join(words, ", ") + ")"
	}
	return ""
}

func (d *Device) label() string {
	var words []string
	if d.Type.Name != d.Name {
		words = append(words, d.Type.Name)
	}
	if d.Replicas > 1 {
		words = append(words, fmt.Sprintf("%d replicas", d.Replicas))
	}
	if d.Expendable {
		words = append(words, "expendable")
	}
	if d.Expendable && d.Sample < 1 {
		words = append(words, fmt.Sprintf("samples %g", d.Sample))
	}
	return d.Name + remark(words...)
}

func (p *Plan) output(feed Feed) *port.Output { return &p.Devices[feed.Device].Outputs[feed.Output] }

func (p *Plan) writeText(out *strings.Builder) {
	fmt.Fprintf(out, "workflow %s\n", p.Name)
	wanted := p.Wanted()
	for i, d := range p.Devices {
		fmt.Fprintf(out, "\n%s\n", d.label())
		for j, input := range d.Inputs {
			if len(d.Feeds[j]) == 0 {
				name := string(input.Descriptor)
				if input.Condition != nil {
					name = input.Condition.Path
				}
				fmt.Fprintf(out, "  in   %s%s\n", name, remark(string(input.Need), "not wired"))
			}
			for _, feed := range d.Feeds[j] {
				fmt.Fprintf(out, "  in   %s from %s%s\n", p.output(feed).Descriptor, p.Devices[feed.Device].Name, remark(string(input.Need)))
			}
		}
		for j, output := range d.Outputs {
			unused := "unused"
			if wanted[i][j] {
				unused = ""
			}
			fmt.Fprintf(out, "  out  %s%s\n", output.Descriptor, remark(string(output.Cadence), unused))
		}
	}
}

type edge struct {
	from, to int
	label    string
	// dashed marks data that does not come with every timeframe.
	dashed bool
}

func (p *Plan) edges() (edges []edge) {
	for i, d := range p.Devices {
		for _, feeds := range d.Feeds {
			for _, feed := range feeds {
				output := p.output(feed)
				edges = append(edges, edge{feed.Device, i, string(output.Descriptor), output.Cadence != port.EveryTimeframe || d.Expendable})
			}
		}
	}
	return edges
}

func (p *Plan) writeDOT(out *strings.Builder) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", " ").Replace
	style := map[bool]string{true: ", style=dashed"}
	fmt.Fprintf(out, "digraph \"%s\" {\n  rankdir=LR;\n  node [shape=box];\n", escape(p.Name))
	for i, d := range p.Devices {
		fmt.Fprintf(out, "  d%d [label=\"%s\"%s];\n", i, escape(d.label()), style[d.Expendable])
	}
	for _, e := range p.edges() {
		fmt.Fprintf(out, "  d%d -> d%d [label=\"%s\"%s];\n", e.from, e.to, escape(e.label), style[e.dashed])
	}
	out.WriteString("}\n")
}

func (p *Plan) writeMermaid(out *strings.Builder) {
	arrow := map[bool]string{false: "-->", true: "-.->"}
	out.WriteString("flowchart LR\n")
	for i, d := range p.Devices {
		fmt.Fprintf(out, "  d%d[\"%s\"]\n", i, escapeMermaid(d.label()))
	}
	for _, e := range p.edges() {
		fmt.Fprintf(out, "  d%d %s|\"%s\"| d%d\n", e.from, arrow[e.dashed], escapeMermaid(e.label), e.to)
	}
}

// escapeMermaid spells as an entity whatever Mermaid could take for syntax, HTML or Markdown.
func escapeMermaid(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" -/(),.", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return out.String()
}
