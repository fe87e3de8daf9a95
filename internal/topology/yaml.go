package topology

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// place is where the user said something: a file and line, or a flag.
type place string

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

type nodeKind string

const (
	nothing nodeKind = "nothing"
	scalar  nodeKind = "a single value"
	list    nodeKind = "a list"
	mapping nodeKind = "a mapping"
)

// node is a YAML value with its aliases resolved. A scalar keeps the user's spelling,
// because only the option that takes it knows its type.
type node struct {
	kind    nodeKind
	at      place
	text    string
	items   []*node
	entries []entry
	// size is what the node counts toward maxAliasedBytes.
	size int
}

type entry struct {
	key   string
	at    place
	value *node
}

// document converts the syntax tree of one file.
type document struct {
	file    string
	anchors map[string]*node
	aliased int
}

func (d *document) at(t *token.Token) place {
	if t == nil || t.Position == nil {
		return place(d.file)
	}
	return place(fmt.Sprintf("%s:%d", d.file, t.Position.Line))
}

func parseYAML(file, text string) (root *node, err error) {
	defer func() {
		if fault := recover(); fault != nil { // the library panics on some malformed input
			root, err = nil, place(file).errorf("this is not valid YAML")
		}
	}()
	d := &document{file: file, anchors: map[string]*node{}}
	if run := strings.Index(text, "<<<<<<<"); run >= 0 { // the lexer's cost grows with the square of such a run
		return nil, fmt.Errorf("%s:%d: this looks like an unresolved merge conflict", file, 1+strings.Count(text[:run], "\n"))
	}
	tokens := slices.DeleteFunc(lexer.Tokenize(text), func(t *token.Token) bool { return t.Type == token.CommentType })
	if err := d.checkLimits(tokens); err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(tokens, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		hint := ""
		if strings.ContainsRune(text, '\u00a0') {
			hint = "; the file has non-breaking spaces, which YAML does not take for spaces"
		}
		return nil, d.at(syntax.GetToken()).errorf("this is not valid YAML: %.200s%s", syntax.GetMessage(), hint)
	} else if err != nil {
		return nil, place(file).errorf("%w", err)
	}
	bodies := slices.DeleteFunc(parsed.Docs, func(doc *ast.DocumentNode) bool {
		return doc.Body == nil || doc.Body.Type() == ast.DirectiveType
	})
	switch len(bodies) {
	case 0:
		return &node{kind: nothing, at: place(file)}, nil
	case 1:
		return d.convert(bodies[0].Body)
	}
	return nil, d.at(bodies[1].Body.GetToken()).errorf("a second YAML document starts here; put each workflow in a file of its own")
}

func (d *document) convert(syntax ast.Node) (*node, error) {
	n := &node{kind: scalar, at: d.at(syntax.GetToken()), size: 1}
	switch syntax := syntax.(type) {
	case *ast.AnchorNode:
		value, err := d.convert(syntax.Value)
		d.anchors[syntax.Name.GetToken().Value] = value
		return value, err
	case *ast.AliasNode:
		name := syntax.Value.GetToken().Value
		if d.anchors[name] == nil {
			return nil, n.at.errorf("no anchor %.60q comes before this alias; put a value that starts with * in quotes", name)
		}
		if d.aliased += d.anchors[name].size; d.aliased > maxAliasedBytes {
			return nil, n.at.errorf("aliases expand to more than the limit of %d MiB", maxAliasedBytes>>20)
		}
		return d.anchors[name], nil
	case *ast.NullNode:
		n.kind = nothing
	case *ast.LiteralNode:
		n.text = syntax.Value.Value
	case *ast.SequenceNode:
		n.kind = list
		for _, value := range syntax.Values {
			item, err := d.convert(value)
			if err != nil {
				return nil, err
			}
			n.items, n.size = append(n.items, item), n.size+item.size
		}
	case *ast.MappingNode:
		if err := d.fillMapping(n, syntax.Values); err != nil {
			return nil, err
		}
	case *ast.MappingValueNode:
		if err := d.fillMapping(n, []*ast.MappingValueNode{syntax}); err != nil {
			return nil, err
		}
	default:
		n.text = syntax.GetToken().Value
	}
	n.size += len(n.text)
	return n, nil
}

// fillMapping gives n its own entries, and then those that << merges in and that it lacks.
func (d *document) fillMapping(n *node, pairs []*ast.MappingValueNode) error {
	n.kind = mapping
	var bases []*node
	given := map[string]place{}
	for _, pair := range pairs {
		key, err := d.convert(pair.Key)
		if err != nil {
			return err
		}
		value, err := d.convert(pair.Value)
		if err != nil {
			return err
		}
		n.size += key.size + value.size
		switch first, repeated := given[key.text]; {
		case pair.Key.IsMergeKey() && value.kind == list:
			bases = append(bases, value.items...)
		case pair.Key.IsMergeKey():
			bases = append(bases, value)
		case key.kind != scalar:
			return key.at.errorf("a key must be a word, not %s", key.kind)
		case repeated:
			return key.at.errorf("the key %q is already given at %s", key.text, first)
		default:
			given[key.text] = key.at
			n.entries = append(n.entries, entry{key: key.text, at: key.at, value: value})
		}
	}
	for _, base := range bases {
		if base.kind != mapping {
			return n.at.errorf("<< takes mappings, not %s", base.kind)
		}
		for _, e := range base.entries {
			if given[e.key] == "" {
				given[e.key] = e.at
				n.entries = append(n.entries, e)
			}
		}
	}
	return nil
}
