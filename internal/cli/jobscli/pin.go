package jobscli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/internal/bytesize"
	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/jobs"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/internal/version"
)

// jobFlags say what a job is.
type jobFlags struct {
	Workflow cli.WorkflowFlags `embed:""`

	Output      string        `required:"" placeholder:"DIR" help:"Folder in which each input gets a folder of results."`
	Memory      bytesize.Size `placeholder:"SIZE" help:"Bound on the buffers of all workers on a machine. By default 55 % of it."`
	MaxInFlight uint16        `placeholder:"N" help:"Bound on each worker's timeframes in work."`
	Watchdog    time.Duration `default:"5m" help:"A task fails when a device makes no progress for this long. 0 is no limit."`
}

// survey checks the job against its output folder, which it leaves locked.
func (f *jobFlags) survey(ctx context.Context, p *cli.Program) (*jobs.Job, *jobs.Survey, error) {
	catalog, request := p.Catalog(), f.Workflow.Request()
	plan, err := f.Workflow.Plan(catalog)
	if err != nil {
		return nil, nil, err
	}
	reader, inputOption, err := fileReader(p, plan)
	if err != nil {
		return nil, nil, err
	}
	inputs, err := reader.InputFiles()
	dir, dirErr := os.Getwd()
	if err := cmp.Or(err, dirErr, request.Pin(catalog)); err != nil {
		return nil, nil, err
	}
	// Workers configure the source with an input that has nothing to refuse. Each task then brings its own.
	delete(request.Flags, "input")
	target := plan.Devices[0].Name + "." + inputOption + "="
	request.Set = append(slices.DeleteFunc(request.Set, func(set string) bool { return strings.HasPrefix(strings.TrimSpace(set), target) }), target+os.DevNull)

	survey, err := jobs.OpenSurvey(f.Output)
	if err != nil {
		return nil, nil, fmt.Errorf("the output folder: %w", err)
	}
	if plan.HasConditions() {
		plan.Conditions.NotAfter = cmp.Or(plan.Conditions.NotAfter, survey.NotAfter(), time.Now().UnixMilli())
	}
	request.Conditions = plan.Conditions
	job := &jobs.Job{
		Workflow: plan.Name, Dir: dir, Request: request, Provenance: cli.Provenance(withoutIdleOptions(plan)), Memory: int64(f.Memory),
		MaxInFlight: int(f.MaxInFlight), Watchdog: f.Watchdog,
	}
	if err = job.Settle(plan, version.Program()); err == nil && survey.Fresh {
		err = trySource(ctx, p, plan)
	}
	if err == nil {
		err = survey.Take(ctx, job, inputs)
	}
	if err != nil {
		survey.Close()
		return nil, nil, err
	}
	return job, survey, nil
}

// fileReader returns a plan's source, and the name of its option for --input.
func fileReader(p *cli.Program, plan *topology.Plan) (port.FileReader, string, error) {
	source := &plan.Devices[0]
	if source.Executable != "" {
		return nil, "", fmt.Errorf("the source %s is in %s, so give the command jobs to that program", source.Name, source.Executable)
	}
	definition := p.Devices[slices.IndexFunc(p.Devices, func(d port.Definition) bool { return d.Name == source.Type.Name })]
	at := slices.IndexFunc(definition.Options, func(option port.Option) bool { return option.Flag == "input" })
	if definition.NewFileReader == nil || at < 0 {
		return nil, "", errors.New("the source " + source.Name + " does not read its --input file by file, so it cannot be split into tasks")
	}
	reader, err := definition.NewFileReader(source.Options)
	return reader, definition.Options[at].Name, err
}

// trySource lets the source refuse options that do not fit the input, which no worker could tell from a bad file.
func trySource(ctx context.Context, p *cli.Program, plan *topology.Plan) error {
	source := &plan.Devices[0]
	device, err := port.New(p.Devices, source.Type.Name, source.Options)
	if err == nil {
		setup := port.Setup{Name: source.Name, Replicas: 1, Threads: 1, Wanted: plan.Wanted()[0], HasConditions: plan.HasConditions()}
		err = errors.Join(device.Configure(ctx, &setup), device.Close())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", source.Name, err)
	}
	return nil
}

// withoutIdleOptions returns the plan without the options that change no result.
func withoutIdleOptions(plan *topology.Plan) *topology.Plan {
	pared := *plan
	pared.Devices = slices.Clone(plan.Devices)
	for i := range pared.Devices {
		options := &pared.Devices[i].Type.Options
		*options = slices.DeleteFunc(slices.Clone(*options), func(option port.Option) bool { return option.Effect == port.NoEffect })
	}
	return &pared
}
