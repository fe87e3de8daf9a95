package raw

import (
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/app"
)

// Module adds tf-reader to a program.
var Module = app.Module{Devices: []dpl.Definition{readerDevice()}}
