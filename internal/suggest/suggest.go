// Package suggest helps a user who mistyped a name.
package suggest

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const mostListed = 12

// Hint returns the end of an error message about an unknown name: the known names that
// resemble it, or else a list of the known ones.
func Hint(name string, known []string) string {
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	typed := strings.ToLower(name[:min(len(name), 100)])
	distance := func(s string) int { return levenshtein.ComputeDistance(typed, strings.ToLower(s)) }
	near := slices.DeleteFunc(slices.Clone(known), func(s string) bool {
		return distance(s) > max(2, len(typed)/4) && !strings.Contains(strings.ToLower(s), typed)
	})
	slices.SortStableFunc(near, func(a, b string) int { return distance(a) - distance(b) })
	switch {
	case len(near) > 0:
		return "; did you mean " + strings.Join(near[:min(len(near), 3)], " or ") + "?"
	case len(known) > mostListed:
		return "; there are " + strings.Join(known[:mostListed], ", ") + " and more"
	case len(known) > 0:
		return "; there are " + strings.Join(known, ", ")
	}
	return "; there are none"
}
