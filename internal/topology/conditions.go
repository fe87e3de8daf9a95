package topology

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// clientele is the devices that share a fetcher. It must come from their executable, which has the
// decoders, and what only expendable devices need must not hold up the rest.
type clientele struct {
	executable string
	expendable bool
}

// fetchers has what each fetcher is to make.
type fetchers struct {
	order []clientele
	lists map[clientele][]port.Fetched
	// taken counts the outputs that have each description.
	taken map[string]int
}

var notInDescriptions = regexp.MustCompile(`\W`)

// outputFor returns the descriptor under which a condition reaches the clientele.
func (f *fetchers) outputFor(clients clientele, condition port.Condition) port.Descriptor {
	same := func(other port.Fetched) bool {
		other.Optional = condition.Optional
		return other.Condition == condition
	}
	for _, owner := range []clientele{{executable: clients.executable}, clients} {
		if at := slices.IndexFunc(f.lists[owner], same); at >= 0 {
			if fetched := &f.lists[owner][at]; owner == clients {
				fetched.Optional = fetched.Optional && condition.Optional
			}
			return f.lists[owner][at].Descriptor
		}
	}
	description := fmt.Sprintf("%.16s", notInDescriptions.ReplaceAllString(path.Base(condition.Path), "_"))
	descriptor, _ := port.ParseDescriptor(fmt.Sprintf("CCDB/%s/%d", description, f.taken[description])) // it is well formed
	f.taken[description]++
	if f.lists[clients] == nil {
		f.order = append(f.order, clients)
	}
	f.lists[clients] = append(f.lists[clients], port.Fetched{Condition: condition, Descriptor: descriptor})
	return descriptor
}

// addFetchers gives each condition that has a source a producer, and returns the paths of the others.
func (b *builder) addFetchers(sources *port.ConditionSources) (uncalibrated []string, err error) {
	f := fetchers{lists: map[clientele][]port.Fetched{}, taken: map[string]int{}}
	var paths []string
	for _, expendable := range []bool{false, true} {
		for _, d := range b.devices {
			if d.Expendable != expendable {
				continue
			}
			for _, condition := range d.Conditions() {
				paths = append(paths, condition.Path)
			}
			for i, input := range d.Inputs {
				if input.Condition == nil {
					continue
				}
				if sources.BaseOf(input.Condition.Path) != "" {
					d.Inputs[i].Descriptor = f.outputFor(clientele{d.Executable, expendable}, *input.Condition)
				} else {
					d.Inputs[i].Need, uncalibrated = port.Optional, append(uncalibrated, input.Condition.Path)
				}
			}
		}
	}
	for _, remapped := range slices.Sorted(maps.Keys(sources.Remapped)) {
		if !slices.Contains(paths, remapped) {
			return nil, flagPlace("ccdb-remap", remapped).errorf("no device of this workflow reads this path%s", suggest.Hint(remapped, paths))
		}
	}
	for i, clients := range f.order {
		if err := b.addFetcher(i, clients, f.lists[clients]); err != nil {
			return nil, err
		}
	}
	slices.Sort(uncalibrated)
	return slices.Compact(uncalibrated), nil
}

func (b *builder) addFetcher(index int, clients clientele, list []port.Fetched) error {
	const at = place("--ccdb")
	d := newDraft(at)
	d.Name, d.Type.Name, d.Executable = port.FetcherType, port.FetcherType, clients.executable
	if index > 0 {
		d.Name += fmt.Sprint("-", index+1)
	}
	d.settings["expendable"] = given{texts: []string{fmt.Sprint(clients.expendable)}, at: at}
	var texts []string
	for _, fetched := range list {
		text, _ := json.Marshal(fetched) // strings always encode
		texts = append(texts, string(text))
	}
	d.options[port.FetcherOption] = given{texts: texts, at: at}
	if err := b.add(d); err != nil {
		return err
	}
	return b.describe(len(b.devices) - 1)
}

// checkKeeping refuses a wired device that mixes up what is kept and what comes with each timeframe.
func (b *builder) checkKeeping(d *draft) error {
	flows := slices.ContainsFunc(slices.Concat(d.Feeds...), func(feed Feed) bool { return b.output(feed).Cadence != port.Kept })
	switch keeps := d.Keeps(); {
	case !keeps && !flows && !d.IsSource():
		return d.at.errorf("device %s has only conditions and kept inputs, so no timeframe would reach it; a source takes conditions with dpl.OnDemand", d.Name)
	case !keeps:
	case flows || d.Timer > 0 || slices.ContainsFunc(d.Outputs, func(output port.Output) bool { return output.Cadence != port.Kept }):
		return d.at.errorf("device %s has a kept output, so all its inputs and outputs must be conditions or kept, and it can have no timer", d.Name)
	case d.Replicas > 1:
		return d.settingError("replicas", "a device with kept outputs cannot be replicated")
	}
	return nil
}
