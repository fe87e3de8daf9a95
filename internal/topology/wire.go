package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// wire connects all inputs, and returns the devices with producers before their consumers.
func (b *builder) wire() ([]Device, error) {
	sources, err := b.checkSources()
	if err != nil {
		return nil, err
	}
	var devices []Device
	for i := 0; i < len(b.devices) && err == nil; i++ {
		err = b.wireDevice(i)
	}
	if err == nil {
		devices, err = b.sorted()
	}
	if sources == 0 { // then some input has no producer, or there is a cycle
		err = errors.Join(err, errors.New("the workflow has no source: add a device without inputs, or merge with a workflow that has one"))
	}
	return devices, err
}

func (b *builder) checkSources() (count int, err error) {
	var source *draft
	for _, d := range b.devices {
		switch {
		case !d.IsSource():
			continue
		case source != nil:
			return 0, d.at.errorf("device %s is a second source, besides %s at %s; a workflow has one device without inputs", d.Name, source.Name, source.at)
		case d.Replicas > 1:
			return 0, d.settingError("replicas", "the source cannot be replicated")
		case d.Expendable:
			return 0, d.settingError("expendable", "the source cannot be expendable")
		}
		source, count = d, 1
	}
	return count, nil
}

// matching returns all outputs that a descriptor matches.
func (b *builder) matching(descriptor port.Descriptor) (feeds []Feed) {
	if feed, ok := b.producers[descriptor]; ok {
		return []Feed{feed}
	}
	if descriptor.HasWildcard() {
		for _, feed := range b.outputs {
			if output := b.output(feed); descriptor.Matches(output.Descriptor) && output.Cadence != port.Kept {
				feeds = append(feeds, feed)
			}
		}
	}
	return feeds
}

// feedsOf returns the outputs that an input of the given device takes.
func (b *builder) feedsOf(device int, descriptor port.Descriptor) []Feed {
	return slices.DeleteFunc(b.matching(descriptor), func(feed Feed) bool {
		return descriptor.HasWildcard() && (feed.Device == device || b.devices[feed.Device].Expendable && !b.devices[device].Expendable)
	})
}

func (b *builder) descriptorHint(descriptor port.Descriptor) string {
	known := make([]string, len(b.outputs))
	for i, feed := range b.outputs {
		known[i] = string(b.output(feed).Descriptor)
	}
	return suggest.Hint(string(descriptor), known)
}

func takesSummaries(input port.Input) bool {
	return input.Need == port.TakesSummary || input.Need == port.Merges
}

func (b *builder) wireDevice(index int) error {
	d := b.devices[index]
	required := slices.IndexFunc(d.Inputs, func(input port.Input) bool { return input.Need == port.Required && input.Condition == nil })
	if summary := slices.IndexFunc(d.Inputs, takesSummaries); summary >= 0 && required >= 0 {
		return d.at.errorf("device %s: input %s takes summaries, which come alone, so its author must tag input %s optional",
			d.Name, d.Inputs[summary].Name, d.Inputs[required].Name)
	}
	d.Feeds = make([][]Feed, len(d.Inputs))
	wired := d.Keeps()
	for i, input := range d.Inputs {
		d.Feeds[i] = b.feedsOf(index, input.Descriptor)
		wired = wired || len(d.Feeds[i]) > 0 && input.Condition == nil
	}
	for i, input := range d.Inputs {
		g, givenByFile := d.inputs[input.Name]
		at := cmp.Or(g.at, d.at)
		if len(d.Feeds[i]) == 0 && input.Condition == nil && (input.Need == port.Required || givenByFile || !wired) {
			hint := b.descriptorHint(input.Descriptor)
			if len(b.matching(input.Descriptor)) > 0 {
				hint = "; a wildcard passes over the device's own outputs and, for a critical device, over expendable ones"
			}
			return at.errorf("input %s.%s takes %s, which no device makes%s", d.Name, input.Name, input.Descriptor, hint)
		}
		for _, feed := range d.Feeds[i] {
			if reason := misfit(b.devices[feed.Device], b.output(feed), d, input); reason != "" {
				return at.errorf("input %s.%s cannot take %s from %s at %s: %s",
					d.Name, input.Name, b.output(feed).Descriptor, b.outputName(feed), b.outputAt(feed), reason)
			}
		}
	}
	return b.checkKeeping(d)
}

// misfit says why an input cannot take an output, or returns "".
func misfit(producer *draft, output *port.Output, consumer *draft, input port.Input) string {
	partial := output.Cadence == port.Summary && producer.Replicas > 1
	switch {
	case input.Schema != nil && input.Schema.String() != output.Schema.String():
		return fmt.Sprintf("the input's type is %s, and the output's is %s", input.Schema, output.Schema)
	case producer.Expendable && !consumer.Expendable:
		return fmt.Sprintf("%s is expendable, so the critical device %s cannot rely on it; make both expendable or both critical", producer.Name, consumer.Name)
	case output.Cadence == port.Sporadic && input.Need == port.Required:
		return "the output is sporadic and the input is required; only an input tagged optional can take it"
	case output.Cadence == port.Summary && !takesSummaries(input):
		return "the output is a summary; only an input tagged summary or merge can take it"
	case partial && input.Need != port.Merges:
		return fmt.Sprintf("each of the %d replicas of %s sums up only its own timeframes; put a device with an input tagged merge in between", producer.Replicas, producer.Name)
	case partial && consumer.Replicas > 1:
		return fmt.Sprintf("a merge needs all the partial summaries, so %s cannot be replicated", consumer.Name)
	}
	return ""
}

// sorted keeps the order of the files, except that it moves producers before their consumers.
func (b *builder) sorted() ([]Device, error) {
	const unseen, entered = -1, -2
	position := slices.Repeat([]int{unseen}, len(b.devices))
	devices := make([]Device, 0, len(b.devices))
	source := slices.IndexFunc(b.devices, func(d *draft) bool { return d.IsSource() })
	var path []int
	var visit func(index int) error
	visit = func(index int) error {
		if position[index] == entered {
			return b.cycleError(append(path[slices.Index(path, index):], index))
		} else if position[index] != unseen {
			return nil
		}
		position[index], path = entered, append(path, index)
		d := b.devices[index]
		for _, feeds := range d.Feeds {
			for i, feed := range feeds {
				if err := visit(feed.Device); err != nil {
					return err
				}
				feeds[i].Device = position[feed.Device]
			}
		}
		position[index], path = len(devices), path[:len(path)-1]
		devices = append(devices, d.Device)
		return nil
	}
	if source >= 0 { // devices with kept outputs need it without being wired to it
		_ = visit(source) // it has no producers
	}
	for index := range b.devices {
		if err := visit(index); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

// cycleError takes devices of which each consumes the next.
func (b *builder) cycleError(cycle []int) error {
	var names []string
	for _, index := range slices.Backward(cycle) {
		names = append(names, b.devices[index].Name)
	}
	return b.devices[cycle[0]].at.errorf("these devices form a cycle: %s", strings.Join(names, " -> "))
}
