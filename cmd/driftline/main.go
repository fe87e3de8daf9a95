// Driftline runs reconstruction workflows with the stock devices.
package main

import (
	"github.com/driftline-dpl/driftline/devices/arrowio"
	"github.com/driftline-dpl/driftline/devices/calibration"
	"github.com/driftline-dpl/driftline/devices/raw"
	"github.com/driftline-dpl/driftline/devices/tpc"
	"github.com/driftline-dpl/driftline/dpl/app"
)

func main() { app.Main(raw.Module, tpc.Module, arrowio.Module, calibration.Module) }
