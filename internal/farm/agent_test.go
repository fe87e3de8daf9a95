package farm_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"testing"

	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/farm/farmtest"
	"github.com/driftline-dpl/driftline/internal/natsconn/natstest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

func TestOfAgentsThatStartTogetherOneGetsTheName(t *testing.T) {
	t.Parallel()
	const agents = 3
	site := farmtest.New(t, natstest.Start(t).Options)
	ctx, stop := context.WithTimeout(t.Context(), clitest.Patience)
	defer stop()
	outcomes := make(chan error, agents)
	for range agents {
		go func() {
			outcomes <- (&farm.Agent{
				Farm: site.Farm, Name: "twin", Group: "store", Index: -1, Log: slog.New(slog.DiscardHandler),
				Load: func() (*farm.Local, error) { return new(farm.Local), nil },
			}).Run(ctx)
		}()
	}
	for range agents - 1 {
		if err := <-outcomes; !errors.As(err, new(farm.Refusal)) {
			t.Errorf("a further agent was not refused: %v", err)
		}
	}
	stop()
	if err := <-outcomes; err != nil {
		t.Errorf("the first agent: %v", err)
	}
}

// newLoneSite has a farm of one node.
func newLoneSite(t *testing.T) *farmtest.Site {
	site := farmtest.New(t, natstest.Start(t).Options)
	site.Write("store.yaml", storeWorkflow)
	site.Write("input.tf", string(piece(1, 0)))
	site.Write("test.yaml", "groups:\n  - {name: store, workflow: store.yaml, flags: {input: input.tf, output: out}}\n")
	return site
}

func TestAnAgentRunsNoProgramButItsOwn(t *testing.T) {
	t.Parallel()
	site := newLoneSite(t)
	program := site.Path("installed")
	// A file that this process wrote could still be open in a child that another test is forking.
	if output, err := exec.Command("cp", clitest.Driftline(t), program).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	command := exec.Command(program, append([]string{"farm", "agent", "test.yaml", "--name=epn", "--group=store"}, site.NATS.Args()...)...)
	command.Dir = site.Dir
	defer must(child.StartProcess(command)).Signal(os.Kill)
	site.Write("upgrade", "a later version")
	if err := os.Rename(site.Path("upgrade"), program); err != nil {
		t.Fatal(err)
	}
	clitest.Contains(t, site.Run(1, "farm", "up", "test.yaml"), "node epn: the program", "has been replaced since its agent started")
}

func TestAWorkflowThatWasEditedIsNotStartedAgain(t *testing.T) {
	t.Parallel()
	site := newLoneSite(t)
	site.Agent("epn", "store")
	site.Start("farm", "up", "test.yaml")
	site.UntilState(farm.Ready)
	must(site.Do(t.Context(), clitest.Patience, farm.Reset))
	site.Write("store.yaml", string(refdata.ReadFile(t, site.Path("store.yaml")))+"  - {name: more, type: arrow-writer, inputs: {data: TST/RAWDATA}}\n")
	clitest.Contains(t, site.Run(1, "farm", "start"), "node epn: its workflow files have changed")
}
