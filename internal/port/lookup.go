package port

import (
	"fmt"

	"github.com/driftline-dpl/driftline/internal/suggest"
)

// Find returns the definition with that name.
func Find(definitions []Definition, name string) (*Definition, error) {
	names := make([]string, len(definitions))
	for i := range definitions {
		if names[i] = definitions[i].Name; names[i] == name {
			return &definitions[i], nil
		}
	}
	return nil, fmt.Errorf("there is no device %s%s", name, suggest.Hint(name, names))
}

// New makes a device of the named type.
func New(definitions []Definition, name string, options Values) (Device, error) {
	definition, err := Find(definitions, name)
	if err != nil {
		return nil, err
	}
	return definition.New(options)
}
