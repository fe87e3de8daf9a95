package scheduler

import (
	"fmt"
	"math/rand/v2"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// twoColumns carries the stamp of the call that made it.
var twoColumns = &port.Schema{
	Tables:  []port.Table{{Columns: []port.Column{{Name: "a", Kind: "uint8"}, {Name: "b", Kind: "uint16"}}}},
	Scalars: []port.Column{{Name: "stamp", Kind: "uint64"}},
}

// randomPlan returns a graph that topology would accept. A plain one has nothing but critical
// devices with outputs for every timeframe.
func randomPlan(random *rand.Rand, plain bool) *topology.Plan {
	plan := &topology.Plan{}
	for index := range 2 + random.IntN(7) {
		d := topology.Device{Name: fmt.Sprint("d", index), Settings: topology.Settings{Replicas: 1, Sample: 1}}
		if keeps := index > 0 && !plain && random.IntN(4) == 0; keeps {
			plan.Devices = append(plan.Devices, randomKeeper(random, plan, d))
			continue
		}
		if index > 0 {
			d.Replicas, d.Expendable = 1+random.IntN(3), !plain && random.IntN(4) == 0
			if d.Expendable && random.IntN(2) == 0 {
				d.Sample = 0.5
			}
			d.Holds = !plain && !d.Expendable && random.IntN(6) == 0
			wireAtRandom(random, plan, &d)
		}
		for output := range 1 + random.IntN(2) {
			cadence := port.EveryTimeframe
			if !plain && (index > 0 || output > 0) {
				cadence = []port.Cadence{cadence, cadence, port.Sporadic, port.Summary}[random.IntN(4)]
			}
			d.Outputs = append(d.Outputs, port.Output{Descriptor: port.Descriptor(fmt.Sprintf("D%d/O%d", index, output)), Schema: twoColumns, Cadence: cadence})
		}
		plan.Devices = append(plan.Devices, d)
	}
	return plan
}

// randomKeeper makes d a device with kept outputs. Without inputs, it is a fetcher.
func randomKeeper(random *rand.Rand, plan *topology.Plan, d topology.Device) topology.Device {
	d.Expendable = random.IntN(4) == 0
	for i, producer := range plan.Devices {
		if producer.Keeps() && (d.Expendable || !producer.Expendable) && random.IntN(2) == 0 {
			d.Inputs, d.Feeds = append(d.Inputs, port.Input{Descriptor: producer.Outputs[0].Descriptor}), append(d.Feeds, []topology.Feed{{Device: i}})
		}
	}
	for output := range 1 + random.IntN(2) {
		d.Outputs = append(d.Outputs, port.Output{Descriptor: port.Descriptor(fmt.Sprintf("%s/K%d", d.Name, output)), Schema: twoColumns, Cadence: port.Kept})
	}
	return d
}

func wireAtRandom(random *rand.Rand, plan *topology.Plan, d *topology.Device) {
	takesSummaries := false
	for range 1 + random.IntN(3) {
		feed := topology.Feed{Device: random.IntN(len(plan.Devices))}
		if plan.Devices[feed.Device].Expendable && !d.Expendable {
			feed.Device = 0
		}
		feed.Output = random.IntN(len(plan.Devices[feed.Device].Outputs))
		output := plan.Devices[feed.Device].Outputs[feed.Output]
		input := port.Input{Descriptor: output.Descriptor}
		if output.Cadence == port.Sporadic {
			input.Need = port.Optional
		}
		takesSummaries = takesSummaries || output.Cadence == port.Summary
		d.Inputs, d.Feeds = append(d.Inputs, input), append(d.Feeds, []topology.Feed{feed})
	}
	for i := range d.Inputs {
		if takesSummaries {
			d.Inputs[i].Need = port.Merges
		}
	}
}
