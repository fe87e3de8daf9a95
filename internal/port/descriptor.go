package port

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Wildcard matches any value in its field of a descriptor.
const Wildcard = "*"

// Descriptor names a kind of data as ORIGIN/DESCRIPTION or ORIGIN/DESCRIPTION/SUBSPEC.
// In the canonical form, which ParseDescriptor returns, the subSpec is decimal and a 0 is left out.
type Descriptor string

var descriptorForm = regexp.MustCompile(`^(\*|\w{1,4})/(\*|\w{1,16})(?:/(\*|\w+))?$`)

// ParseDescriptor checks a descriptor and returns its canonical form. A missing subSpec is 0,
// or any if the description is a wildcard.
func ParseDescriptor(text string) (Descriptor, error) {
	fields := descriptorForm.FindStringSubmatch(strings.TrimSpace(text))
	if fields == nil {
		return "", fmt.Errorf("%.60q is not ORIGIN/DESCRIPTION[/SUBSPEC], with up to 4 and 16 letters, digits or _, or * for any", text)
	}
	name, subSpec := fields[1]+"/"+fields[2], fields[3]
	if subSpec != "" && subSpec != Wildcard {
		number, err := strconv.ParseUint(subSpec, 0, 32)
		if err != nil {
			return "", fmt.Errorf("%.60q: the subSpec is not a 32-bit number", text)
		}
		subSpec = strconv.FormatUint(number, 10)
	}
	if _, _, implied := Descriptor(name).Fields(); subSpec != "" && subSpec != implied {
		name += "/" + subSpec
	}
	return Descriptor(name), nil
}

// Fields returns the three parts of the descriptor.
func (d Descriptor) Fields() (origin, description, subSpec string) {
	origin, rest, _ := strings.Cut(string(d), "/")
	description, subSpec, given := strings.Cut(rest, "/")
	switch {
	case given:
		return origin, description, subSpec
	case description == Wildcard:
		return origin, description, Wildcard
	}
	return origin, description, "0"
}

// HasWildcard reports whether the descriptor can match several others.
func (d Descriptor) HasWildcard() bool { return strings.Contains(string(d), Wildcard) }

// Matches reports whether an input with this descriptor takes the given output.
func (d Descriptor) Matches(output Descriptor) bool {
	match := func(pattern, value string) bool { return pattern == Wildcard || pattern == value }
	origin, description, subSpec := d.Fields()
	outOrigin, outDescription, outSubSpec := output.Fields()
	return match(origin, outOrigin) && match(description, outDescription) && match(subSpec, outSubSpec)
}
