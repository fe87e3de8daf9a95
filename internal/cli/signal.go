package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
)

// ErrInterrupted is the cause of a context from [UntilSignal].
var ErrInterrupted = errors.New("interrupted")

// UntilSignal returns a context that ends at the first signal. A second one ends the process.
func UntilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM)
	go func() {
		cancel(fmt.Errorf("%w by %s", ErrInterrupted, unix.SignalName((<-signals).(unix.Signal))))
		time.Sleep(time.Second) // a batch system may send one signal by several ways
		signal.Stop(signals)
	}()
	return ctx
}
