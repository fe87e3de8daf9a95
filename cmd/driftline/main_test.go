package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"driftline": main}) }

func TestCommandLine(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("SESSION", fmt.Sprint(filepath.Base(env.WorkDir), "-", os.Getpid()))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// status N ARGS... runs driftline, which must exit with that status.
			"status": func(script *testscript.TestScript, _ bool, args []string) {
				got := 0
				if exit, ok := script.Exec("driftline", args[1:]...).(interface{ ExitCode() int }); ok {
					got = exit.ExitCode()
				}
				if strconv.Itoa(got) != args[0] {
					script.Fatalf("the status is %d", got)
				}
			},
			// await READY|drained waits for the workflow in $SESSION.
			"await": func(script *testscript.TestScript, _ bool, args []string) {
				clitest.Until(t, args[0], func() bool {
					status, _ := control.Ask[supervisor.Status](script.Getenv("SESSION"), &control.Request{Verb: "status"})
					return status != nil && (string(status.State) == args[0] || status.Drained && args[0] == "drained")
				})
			},
		},
	})
}
