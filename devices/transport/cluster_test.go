package transport

import "github.com/driftline-dpl/driftline/dpl/app"

var helperCommands []app.Command
