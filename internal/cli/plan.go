package cli

import (
	"encoding/json"

	"github.com/driftline-dpl/driftline/internal/jobs"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/internal/version"
)

// PlanOf returns the plan for a job's tasks.
func PlanOf(job *jobs.Job, catalog *Catalog) (*topology.Plan, error) {
	plan, err := topology.Build(job.Request, catalog)
	if err != nil {
		return nil, err
	}
	return plan, job.Settle(plan, version.Program())
}

// plan returns the command's plan, and what its files are to say of their making.
func (c *RunCommand) plan(catalog *Catalog) (*topology.Plan, map[string]string, error) {
	if c.Job == "" {
		plan, err := c.Workflow.Plan(catalog)
		if err != nil {
			return nil, nil, err
		}
		return plan, Provenance(plan), nil
	}
	job, err := jobs.Load(c.Job)
	if err != nil {
		return nil, nil, err
	}
	plan, err := PlanOf(job, catalog)
	return plan, job.Provenance, err
}

// Provenance records how results are made: each device's type and the value of each of its options.
func Provenance(plan *topology.Plan) map[string]string {
	type made struct {
		Type    string      `json:"type"`
		Options port.Values `json:"options"`
	}
	devices := map[string]made{}
	for _, device := range plan.Devices {
		devices[device.Name] = made{device.Type.Name, device.EffectiveOptions()}
	}
	encoded, _ := json.Marshal(devices) // strings always encode
	return map[string]string{"driftline.version": version.Program(), "driftline.workflow": plan.Name, "driftline.devices": string(encoded)}
}
