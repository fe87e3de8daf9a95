package arrowio

import "github.com/driftline-dpl/driftline/dpl/app"

// Module adds the Arrow devices, and Arrow files for "inspect", to a program.
var Module = app.Module{
	Devices:    devices,
	Inspectors: []app.Inspector{{Kind: "Arrow IPC files", Recognises: recognise, Inspect: inspect}},
}
