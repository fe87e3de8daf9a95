// Package transport has the devices that join the workflows of several nodes through NATS.
//
// Senders and nodes each have a link to the hub of their channel, which runs an [assign.Assigner].
// Only descriptions of pieces pass through it. A node fetches the data from the senders, who keep
// it in their pools until the hub releases it.
package transport

import (
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/app"
)

// Module adds the devices and their workflows to a program. A receiver can take
// the outputs that the devices of the program's other modules declare.
func Module(others ...app.Module) app.Module {
	known = nil
	for _, module := range others {
		known = append(known, module.Devices...)
	}
	return app.Module{
		Devices: []dpl.Definition{
			dpl.Define[tfSender]("tf-sender", "Offers a readout node's piece of each timeframe to a farm, and keeps it until it is stored."),
			dpl.Define[tfAssigner]("tf-assigner", "Gives each timeframe of a farm to a node that has room, and keeps the farm's account."),
			dpl.Define[tfBuilder]("tf-builder", "Takes whole raw timeframes from a farm's senders, in the place of tf-reader."),
			dpl.Define[sender]("sender", "Sends outputs of any type to the receiver of another workflow."),
			dpl.Define[receiver]("receiver", "Takes what the senders of other workflows send."),
		},
		Workflows: map[string]string{
			"tf-sender":   "name: tf-sender\ndevices:\n  - name: tf-reader\n  - name: tf-sender\n",
			"tf-assigner": "name: tf-assigner\ndevices:\n  - name: tf-assigner\n",
			"tf-builder":  "name: tf-builder\ndevices:\n  - name: tf-builder\n    replaces: tf-reader\n",
		},
	}
}
