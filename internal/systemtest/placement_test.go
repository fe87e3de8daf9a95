package systemtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

func procFile(pid int, name string) string {
	return string(must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))))
}

func TestReplicasHaveTheirOwnEnvironmentCoresAndNiceLevel(t *testing.T) {
	t.Parallel()
	var allowed unix.CPUSet
	equal(t, "reading the cores", unix.SchedGetaffinity(0, &allowed), nil)
	var cores []int
	for core := 0; len(cores) < min(2, allowed.Count()); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	status := awaitAdmitted(start(t, chain(t), "--pipeline=stage:2", "source.delay=1ms", "stage.env=CARD=gpu{replica}", "stage.nice=3", "stage.threads=5",
		fmt.Sprint("stage.cpus=", cores[0]), fmt.Sprint("stage.cpus=", cores[len(cores)-1])), 5)
	for replica := range 2 {
		name := fmt.Sprint("stage:", replica)
		pid := processNamed(t, status, name).PID
		clitest.Contains(t, procFile(pid, "environ"), fmt.Sprint("CARD=gpu", replica), "GOMAXPROCS=5")
		clitest.Contains(t, procFile(pid, "cmdline"), name)
		for _, thread := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))) {
			clitest.Contains(t, procFile(pid, "task/"+thread.Name()+"/status"), fmt.Sprintf("Cpus_allowed_list:\t%d\n", cores[replica%len(cores)]))
		}
		equal(t, "the priority", must(unix.Getpriority(unix.PRIO_PROCESS, pid)), max(1, must(unix.Getpriority(unix.PRIO_PROCESS, status.PID))-3))
	}
}

func TestADeviceAndItsPagesAreBoundToANUMANode(t *testing.T) {
	t.Parallel()
	if _, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, 0, 0, 0, 0, 0, 0); errno != 0 {
		t.Skipf("this system has no memory policies: %v", errno)
	}
	status := awaitAdmitted(start(t, chain(t), "source.delay=1ms", "stage.numa=0"), 5)
	clitest.Contains(t, procFile(processNamed(t, status, "stage").PID, "numa_maps"), "bind:0 file=/memfd:driftline-pool")
}

func TestAWrapperRunsEachReplica(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	wrapper := writeFile(t, "wrap", "log=$1; shift; \"$@\"; echo \"ended with $?\" > \"$log\"\n")
	start(t, chain(t), "--pipeline=stage:2", "source.count=5", fmt.Sprintf("stage.wrapper=sh %s '%s/log {replica}'", wrapper, dir)).Wait(0)
	for replica := range 2 {
		equal(t, "the wrapper's log", string(refdata.ReadFile(t, filepath.Join(dir, fmt.Sprint("log ", replica)))), "ended with 0\n")
	}
}

func TestADeviceRunsUnderGDB(t *testing.T) {
	t.Parallel()
	gdb := refdata.Program(t, "gdb")
	job := start(t, chain(t), "stage.fault=segfault", "stage.wrapper="+gdb+" -nx -batch -readnever -ex run -ex bt --args")
	clitest.Contains(t, job.Wait(1).Output, "SIGSEGV", "[stage] #0")
}

func TestADeviceComesFromAnotherExecutable(t *testing.T) {
	t.Parallel()
	foreign := func(executable string) string {
		return workflow(t, theSource+", options: {count: 7}, executable: "+executable, theStage+", executable: "+program, theWriter)
	}
	dir := t.TempDir()
	clitest.Run(t, 0, clitest.Driftline(t), foreign(program), "--output", dir)
	equal(t, "stored timeframes", checkStored(t, dir), allCompleted(7))

	for script, want := range map[string]string{`printf '\ndriftline catalog: 999\n{}'`: "speaks version 999", "echo hello": "is not a program built with dpl/app"} {
		result := clitest.Run(t, 2, clitest.Driftline(t), foreign(writeFile(t, "other", "#!/bin/sh\n"+script)))
		clitest.Contains(t, result.Failure.Message, want)
	}
}

func TestSeverityChangesWhileRunning(t *testing.T) {
	t.Parallel()
	job := start(t, chain(t, stageBetween("quiet", "A", "C")), "source.delay=5ms")
	awaitAdmitted(job, 3)
	equal(t, "debug messages so far", strings.Count(job.Output(), "debug"), 0)
	_, err := job.Try(control.Request{Verb: "severity", Severity: "debug", Device: "stag"})
	clitest.Contains(t, fmt.Sprint(err), "stage")
	job.Ctl(control.Request{Verb: "severity", Severity: "debug", Device: "stage"})
	job.AwaitOutput("a stage's debug message")
	if job.AwaitState(supervisor.Running); strings.Contains(job.Output(), "[quiet]") {
		t.Error("another device's severity has changed")
	}
}
