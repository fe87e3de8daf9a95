// Driftline runs reconstruction workflows with the stock devices.
package main

import (
	"github.com/driftline-dpl/driftline/devices/arrowio"
	"github.com/driftline-dpl/driftline/devices/calibration"
	"github.com/driftline-dpl/driftline/devices/raw"
	"github.com/driftline-dpl/driftline/devices/tpc"
	"github.com/driftline-dpl/driftline/devices/transport"
	"github.com/driftline-dpl/driftline/dpl/app"
)

func main() {
	modules := []app.Module{raw.Module, tpc.Module, arrowio.Module, calibration.Module}
	app.Main(append(modules, transport.Module(modules...))...)
}
