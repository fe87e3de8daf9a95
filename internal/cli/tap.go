package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

type tapFlags struct {
	Descriptor string        `arg:"" help:"The output, such as TPC/CLUSTERS."`
	Table      string        `placeholder:"NAME" help:"A further table of the output, or scalars. By default the first."`
	Count      int           `placeholder:"N" help:"End after this many samples. By default at Ctrl-C or with the workflow."`
	Period     time.Duration `default:"1s" help:"Least time between samples."`
	Output     string        `placeholder:"FILE" help:"A new file for the stream. By default standard output."`
}

// tapBatchRows keeps record batches far below the 256 MiB that Arrow's Go reader takes.
const tapBatchRows = 1 << 16

func (f *tapFlags) tap(session string) error {
	descriptor, err := port.ParseDescriptor(f.Descriptor)
	if err != nil {
		return WithStatus(StatusUsage, err)
	}
	if f.Output == "" && term.IsTerminal(int(os.Stdout.Fd())) {
		return WithStatus(StatusUsage, errors.New("an Arrow stream is not for a terminal: give --output, or pipe it into a program"))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, unix.SIGTERM)
	defer stop()
	var stream *ipc.Writer
	for taken := 0; taken != cmp.Or(f.Count, -1); taken++ {
		batch, err := f.next(ctx, session, descriptor, time.Duration(min(taken, 1))*f.Period)
		if batch == nil && stream != nil && (err == nil || errors.Is(err, control.ErrNoWorkflow)) {
			break
		} else if batch == nil {
			return cmp.Or(err, errors.New("no sample has come"))
		}
		if stream == nil {
			out, err := createOutput(f.Output)
			if err != nil {
				return err
			}
			defer func() { _ = out.Close() }() // each write is checked
			stream = ipc.NewWriter(out, ipc.WithSchema(batch.Schema()))
		}
		for from := int64(0); from == 0 || from < batch.NumRows(); from += tapBatchRows {
			if err := stream.Write(batch.NewSlice(from, min(from+tapBatchRows, batch.NumRows()))); err != nil {
				return err
			}
		}
	}
	return stream.Close()
}

// createOutput opens a new file, or without a path standard output.
func createOutput(path string) (io.WriteCloser, error) {
	if path == "" {
		return os.Stdout, nil
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// next returns a sample after a pause, or nil if the context or the workflow ends first.
func (f *tapFlags) next(ctx context.Context, session string, descriptor port.Descriptor, pause time.Duration) (arrow.RecordBatch, error) {
	var parts [][]byte
	fetched := make(chan error, 1)
	time.AfterFunc(pause, func() {
		var err error
		parts, err = control.Fetch(session, &control.Request{Verb: "tap", Descriptor: string(descriptor)})
		fetched <- err
	})
	select {
	case <-ctx.Done():
		return nil, nil
	case err := <-fetched:
		if len(parts) == 0 {
			return nil, err
		}
	}
	var head supervisor.Tapped
	if err := json.Unmarshal(parts[0], &head); err != nil {
		return nil, err
	}
	data := port.Data{Layout: port.NewLayout(head.Schema), Lengths: head.Lengths, Scalars: head.Scalars, Bytes: parts[1:]}
	var names []string
	for _, batch := range data.RecordBatches() {
		if name := port.PartName(batch.Schema()); f.Table == "" || f.Table == name {
			return withTimeframe(batch, head.Number), nil
		} else if name != "" {
			names = append(names, name)
		}
	}
	return nil, fmt.Errorf("%s has no table %s%s", descriptor, strconv.Quote(f.Table), suggest.Hint(f.Table, names))
}

// withTimeframe puts the column tf first, as in files.
func withTimeframe(batch arrow.RecordBatch, number uint32) arrow.RecordBatch {
	numbers := array.NewUint32Builder(memory.DefaultAllocator)
	numbers.AppendValues(slices.Repeat([]uint32{number}, int(batch.NumRows())), nil)
	schema, _ := batch.Schema().AddField(0, arrow.Field{Name: "tf", Type: arrow.PrimitiveTypes.Uint32}) // 0 is in range
	return array.NewRecordBatch(schema, append([]arrow.Array{numbers.NewArray()}, batch.Columns()...), batch.NumRows())
}

type profileFlags struct {
	Device   string        `arg:"" help:"The device, or DEVICE:REPLICA."`
	Kind     string        `default:"cpu" enum:"cpu,heap,allocs,goroutine" help:"One of ${enum}."`
	Duration time.Duration `default:"10s" help:"How long the CPU is profiled."`
	Output   string        `placeholder:"FILE" help:"A new file for the profile. By default one named after the device and the time."`
}

func (f *profileFlags) profile(session string) error {
	parts, err := control.Fetch(session, &control.Request{Verb: "profile", Device: f.Device, Kind: f.Kind, Timeout: f.Duration})
	if err != nil {
		return err
	}
	path := cmp.Or(f.Output, fmt.Sprintf("%s-%s-%s.pprof", strings.ReplaceAll(f.Device, ":", "-"), f.Kind, time.Now().Format("150405")))
	out, err := createOutput(path)
	if err != nil {
		return err
	}
	_, err = out.Write(parts[0])
	if err = errors.Join(err, out.Close()); err == nil {
		fmt.Println("go tool pprof", path)
	}
	return err
}
