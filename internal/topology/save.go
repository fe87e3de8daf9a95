package topology

import (
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/internal/port"
)

// The device that --save adds, and how those that it adds are named.
const (
	writerType  = "arrow-writer"
	writerInput = "data"
	writerStem  = "name"
	saverPrefix = "save-"
)

// addSavers adds a writer for each output that one of the descriptors matches and that has none yet.
func (b *builder) addSavers(descriptors []string) error {
	if len(descriptors) == 0 {
		return nil
	}
	saved, stems := b.alreadySaved()
	for _, text := range fields(descriptors, ",") {
		at := flagPlace("save", text)
		pattern, err := port.ParseDescriptor(text)
		if err != nil {
			return at.errorf("%w", err)
		}
		feeds := b.matching(pattern)
		if len(feeds) == 0 {
			return at.errorf("no device makes %s%s", pattern, b.descriptorHint(pattern))
		}
		for _, feed := range feeds {
			if saved[feed] {
				continue
			}
			saved[feed] = true
			descriptor := b.output(feed).Descriptor
			spelled := strings.ToLower(string(descriptor))
			d := newDraft(at)
			d.Name, d.Type.Name = saverPrefix+strings.ReplaceAll(spelled, "/", "-"), writerType
			d.inputs[writerInput] = givenDescriptor{descriptor, at}
			if b.devices[feed.Device].Expendable {
				d.settings["expendable"] = given{texts: []string{"true"}, at: at}
			}
			// A glob for one stem must not match the files of another.
			stem := defaultStem(descriptor)
			if slices.ContainsFunc(stems, func(other string) bool { return strings.HasPrefix(stem, other) || strings.HasPrefix(other, stem) }) {
				stem = strings.ReplaceAll(spelled, "/", "_")
				d.options[writerStem] = given{texts: []string{stem}, at: at}
			}
			stems = append(stems, stem)
			if err := b.add(d); err != nil {
				return err
			}
			if err := b.describe(len(b.devices) - 1); err != nil {
				return err
			}
		}
	}
	return nil
}

// alreadySaved returns what the workflow's own writers take, and the stems of their files.
func (b *builder) alreadySaved() (saved map[Feed]bool, stems []string) {
	saved, stems = map[Feed]bool{}, []string{"timeframes"}
	for i, d := range b.devices {
		if d.Type.Name != writerType || len(d.Inputs) == 0 {
			continue
		}
		for _, feed := range b.feedsOf(i, d.Inputs[0].Descriptor) {
			stem := defaultStem(b.output(feed).Descriptor)
			if name := d.Options[writerStem]; len(name) > 0 && name[0] != "" {
				stem = name[0]
			}
			saved[feed], stems = true, append(stems, stem)
		}
	}
	return saved, stems
}

func defaultStem(descriptor port.Descriptor) string {
	_, description, _ := descriptor.Fields()
	return strings.ToLower(description)
}
