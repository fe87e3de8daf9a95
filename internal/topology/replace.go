package topology

import (
	"maps"
	"slices"
)

// addUnreplaced adds the devices that no other replaces. A replacement takes over those options
// that its own type has too, so that a workflow's safeguards outlive the exchange of a device.
func (b *builder) addUnreplaced(drafts []*draft) error {
	replacements := map[string]*draft{}
	for _, d := range drafts {
		for _, name := range d.replaces.texts {
			if first := replacements[name]; first != nil {
				return d.replaces.at.errorf("%.80q is already replaced by %s, at %s", name, first.Name, first.replaces.at)
			}
			replacements[name] = d
		}
	}
	replaced := map[*draft]*draft{}
	for _, d := range drafts {
		if by := replacements[d.Name]; by != nil && by != d && d.replaces.texts == nil {
			replaced[by] = d
		} else if err := b.add(d); err != nil {
			return err
		}
	}
	for by, old := range replaced {
		maps.DeleteFunc(old.options, func(name string, _ given) bool { return !slices.Contains(optionNames(by.Type.Options), name) })
		maps.Copy(old.options, by.options)
		by.options = old.options
	}
	return nil
}
