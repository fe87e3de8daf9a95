package app_test

import (
	"fmt"

	"github.com/driftline-dpl/driftline/devices/arrowio"
	"github.com/driftline-dpl/driftline/devices/raw"
	"github.com/driftline-dpl/driftline/devices/tpc"
	"github.com/driftline-dpl/driftline/dpl/app"
)

type greetCommand struct {
	Name string `arg:"" help:"Whom to greet."`
}

func (c *greetCommand) Run() error {
	_, err := fmt.Println("hello,", c.Name)
	return err
}

// A program with the TPC's devices, and a workflow and a command of its own.
func ExampleMain() {
	app.Main(raw.Module, tpc.Module, arrowio.Module, app.Module{
		Workflows: map[string]string{"read": "devices: [{name: tf-reader}]"},
		Commands:  []app.Command{{Name: "greet", Help: "Say hello.", Flags: new(greetCommand)}},
	})
}
