package systemtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/bus"
	"github.com/driftline-dpl/driftline/internal/wire"
	"github.com/driftline-dpl/driftline/internal/worker"
)

const (
	lastWords  = "these are my last words"
	floodLines = 100_000
)

// commit has the planned fault happen if this is its step.
func (c *Conduct) commit(step string, tf *dpl.Timeframe) error {
	if c.Fault == "" || c.When != step {
		return nil
	}
	if c.Fault == "flood" {
		_, err := fmt.Print(strings.Repeat("blah\n", floodLines))
		return err
	}
	fmt.Println(lastWords)
	switch c.Fault {
	case "error":
		return errors.New("a planned error")
	case "bad-input":
		tf.BadInput(errors.New("a planned bad input"))
	case "exit0":
		syscall.Exit(0)
	case "exit3":
		os.Exit(3)
	case "panic":
		panic("a planned panic")
	case "segfault": // as in a library that is not Go's
		var defaultAction [4]uint64
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGSEGV), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
		_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
		*(*int)(nil) = 0
	case "kill":
		_ = unix.Kill(os.Getpid(), unix.SIGKILL)
		hangForEver()
	case "hang":
		hangForEver()
	case "daemon":
		return exec.Command("setsid", "sh", "-c", "sleep 600 & sleep 600").Start()
	case "gate", "progress":
		for _, err := os.Stat(c.Gate); err != nil; _, err = os.Stat(c.Gate) {
			if time.Sleep(5 * time.Millisecond); c.Fault == "progress" {
				tf.Progress()
			}
		}
	}
	return nil
}

func hangForEver() { time.Sleep(time.Hour) }

// impostorMark in a device's environment makes its process send that kind of unsound message.
const impostorMark = "SYSTEMTEST_IMPOSTOR"

func impersonateIfAsked() {
	kind := os.Getenv(impostorMark)
	if kind == "" || os.Args[1] != worker.Command {
		return
	}
	link := must(strconv.Atoi(os.Args[len(os.Args)-1]))
	pipes := bus.Inherited(3)
	orders := make(chan *wire.Down, 8)
	client := must(bus.Join(pipes, link, func(order *wire.Down) { orders <- order }, func(error) {}))
	hello := &wire.Up{Hello: wire.Version}
	if kind == "version" {
		hello.Hello++
	}
	_ = client.Send(hello)
	for order := range orders {
		answer := &wire.Up{Header: wire.Header{Epoch: order.Epoch}, Ready: order.Call == nil}
		if order.Call != nil {
			answer.Done = &wire.Done{Call: order.Call.ID}
			switch kind {
			case "malformed":
				fmt.Fprintf(pipes.Out, "PUB up.%d 4\r\njunk\r\n", link)
			case "gap":
				lone, _ := new(wire.Stream).Encode(answer)
				fmt.Fprintf(pipes.Out, "PUB up.%d %d\r\n%s\r\n", link, len(lone), lone)
			case "stale":
				answer.Epoch--
			case "unleased":
				answer.Done.Outputs = []wire.Output{{Value: wire.Value{Lengths: []int{1 << 20}}}}
			case "hang-up":
				_ = pipes.Close()
			}
		}
		_ = client.Send(answer)
	}
}
