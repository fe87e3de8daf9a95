package topology

import "github.com/goccy/go-yaml/token"

// Limits of a workflow file. The parser's cost grows with the square of the nesting, of a mapping's
// keys and of the empty values, and with the length of keys, so these are checked before it runs.
const (
	maxFileBytes = 2 << 20
	maxTokens    = 300_000
	maxEmpty     = 1000
	maxNesting   = 16
	maxKeys      = 1000
	maxKeyBytes  = 128
	// maxAliasedBytes bounds what all aliases stand for. A value counts as its text and one byte.
	maxAliasedBytes = 4 << 20
)

// level is an open list or mapping.
type level struct {
	// column is that of the keys or dashes, unless the level was opened by a bracket.
	column  int
	bracket token.Type
	keys    int
}

func (d *document) checkLimits(tokens token.Tokens) error {
	if len(tokens) > maxTokens {
		return d.at(tokens[maxTokens]).errorf("the file has more words and signs than the limit of %d", maxTokens)
	}
	levels := []level{{}}
	top := func() *level { return &levels[len(levels)-1] }
	enter := func(column int) {
		for top().bracket == token.UnknownType && len(levels) > 1 && top().column > column {
			levels = levels[:len(levels)-1]
		}
		if top().bracket == token.UnknownType && top().column < column {
			levels = append(levels, level{column: column})
		}
	}
	empty := 0
	for i, t := range tokens {
		before, after := tokens[max(i-1, 0)], tokens[min(i+1, len(tokens)-1)]
		switch t.Type {
		case token.TagType, token.MappingKeyType:
			return d.at(t).errorf("workflows use neither YAML tags nor ? keys; put %.60q in quotes if it is text", t.Value)
		case token.SequenceStartType, token.MappingStartType:
			levels = append(levels, level{bracket: t.Type})
		case token.SequenceEndType, token.MappingEndType:
			if top().bracket != token.UnknownType {
				levels = levels[:len(levels)-1]
			}
		case token.SequenceEntryType:
			enter(t.Position.Column)
		case token.MappingValueType:
			enter(before.Position.Column)
			if top().keys++; top().keys > maxKeys {
				return d.at(t).errorf("a mapping has more keys than the limit of %d", maxKeys)
			}
			if len(before.Value) > maxKeyBytes {
				return d.at(t).errorf("a key is longer than the limit of %d bytes", maxKeyBytes)
			}
		}
		if len(levels)-1 > maxNesting {
			return d.at(t).errorf("the nesting is deeper than the limit of %d", maxNesting)
		}
		if top().lacksValue(before, t, after) {
			if empty++; empty > maxEmpty {
				return d.at(t).errorf("there are more empty values than the limit of %d", maxEmpty)
			}
		}
	}
	return nil
}

// lacksValue reports whether t is a dash, a colon or a lone key that no value follows.
func (l *level) lacksValue(before, t, after *token.Token) bool {
	switch l.bracket {
	case token.UnknownType:
		ends := after.Position.Line > t.Position.Line && after.Position.Column <= l.column
		return ends && (t.Type == token.SequenceEntryType || t.Type == token.MappingValueType && (after.Type != token.SequenceEntryType || after.Position.Column < l.column))
	case token.MappingStartType:
		ends := after.Type == token.CollectEntryType || after.Type == token.MappingEndType
		return ends && (t.Type == token.MappingValueType || before.Type == token.MappingStartType || before.Type == token.CollectEntryType)
	}
	return false
}
