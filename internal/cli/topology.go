package cli

import (
	"fmt"
)

// CheckCommand is "topology check".
type CheckCommand struct {
	Workflow WorkflowFlags `embed:""`
}

// Run carries the command out.
func (c *CheckCommand) Run(p *Program) error {
	plan, err := c.Workflow.Plan(p.Catalog())
	if err != nil {
		return WithStatus(StatusUsage, err)
	}
	processes := 0
	for _, device := range plan.Devices {
		processes += device.Replicas
	}
	fmt.Printf("%s is sound: %d devices in %d processes\n", plan.Name, len(plan.Devices), processes)
	return nil
}

// GraphCommand is "topology graph".
type GraphCommand struct {
	Workflow WorkflowFlags `embed:""`
	Format   string        `default:"text" enum:"text,dot,mermaid" help:"One of ${enum}."`
}

// Run carries the command out.
func (c *GraphCommand) Run(p *Program) error {
	plan, err := c.Workflow.Plan(p.Catalog())
	if err != nil {
		return WithStatus(StatusUsage, err)
	}
	graph, err := plan.Graph(c.Format)
	fmt.Print(graph)
	return err
}
