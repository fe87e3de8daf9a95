package calibration

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/time/rate"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/ccdb/spool"
)

// populatorDevice returns the definition of ccdb-populator.
func populatorDevice() dpl.Definition {
	return dpl.Define[populator]("ccdb-populator", "Keeps calibration objects on disk, and uploads them to the server that --ccdb-upload names.")
}

const (
	spoolFolder = "ccdb-spool"
	// resendPeriod is the pause after a failed upload, unless a new object or the end of the run comes first.
	resendPeriod = 30 * time.Second
)

type populator struct {
	Objects dpl.Input[Objects] `data:"CLP/*,summary"`

	Upload   string        `option:"upload" flag:"ccdb-upload" help:"The URL of the server that calibration objects are uploaded to. Without it they stay on disk."`
	Spool    string        `option:"spool" flag:"ccdb-spool" help:"The folder that keeps calibration objects until they are uploaded. By default ccdb-spool in the output folder."`
	Patience time.Duration `option:"patience" default:"40s" help:"How long the end of a run waits for an object to be uploaded, before the job fails."`
	credentials

	client *ccdb.Client // nil without a server
	// running is ended with the device, in case its run does not finish.
	running *populating
}

func (p *populator) Declare() (err error) {
	if p.Patience <= 0 {
		return fmt.Errorf("option patience is %v, but must be above 0", p.Patience)
	}
	if p.Upload == "" {
		return nil
	}
	warnings := &rate.Sometimes{Interval: 5 * time.Second}
	p.client, err = p.open(p.Upload, ccdb.Config{Patience: p.Patience, Timeout: 15 * time.Second, OnWait: func(why error) {
		warnings.Do(func() { slog.Warn("waiting for the server", "cause", why) })
	}})
	if err == nil {
		err = p.client.Writable()
	}
	if err != nil {
		return fmt.Errorf("--ccdb-upload: %w", err)
	}
	return nil
}

func (p *populator) Start(ctx context.Context, run *dpl.Run) (dpl.Processor, error) {
	_ = p.Close() // never fails
	output := run.Output.Dir
	if p.Spool == "" && output == "" {
		return nil, errors.New("calibration objects need a folder to be kept in: give --output or --ccdb-spool")
	}
	if run.Number != 0 {
		output = filepath.Dir(output) // The runs of a controlled workflow share the spool.
	}
	folder, err := spool.Open(cmp.Or(p.Spool, filepath.Join(output, spoolFolder)))
	if err != nil {
		return nil, err
	}
	r := &populating{device: p, spool: folder, added: make(chan struct{}, 1), ending: make(chan struct{}), done: make(chan struct{})}
	if p.client == nil {
		close(r.done)
		return r, nil
	}
	ctx, r.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	r.server, p.running = p.client.String(), r
	go r.upload(ctx)
	return r, nil
}

func (p *populator) Close() error {
	if p.running != nil {
		p.running.cancel(nil)
		<-p.running.done
		p.client.Close()
	}
	return nil
}

// populating is one run. Calls only spool, and a goroutine uploads, so a slow server holds up no timeframe.
type populating struct {
	device *populator
	spool  *spool.Spool
	server string

	added, ending, done chan struct{}
	cancel              context.CancelCauseFunc
	uploaded            atomic.Int64
	// failure is that of the last attempt, once done is closed.
	failure error
}

func (r *populating) Process(_ context.Context, tf *dpl.Timeframe) error {
	for descriptor, objects := range r.device.Objects.All(tf) {
		for i := range len(objects.Body.Offsets) - 1 {
			var object ccdb.Object
			err := json.Unmarshal(objects.Description.Row(i), &object)
			if err = cmp.Or(err, object.Check()); err != nil {
				tf.BadInput(fmt.Errorf("an object from %s: %w", descriptor, err))
				continue
			}
			if err := r.spool.Add(object, objects.Body.Row(i), r.server); err != nil {
				return fmt.Errorf("spooling %s: %w", object.Path, err)
			}
			tf.Count("ccdb_objects_made", 1)
			select {
			case r.added <- struct{}{}:
			default:
			}
		}
	}
	return nil
}

// upload sends what is meant for the server, earlier jobs' objects too, until the run ends.
func (r *populating) upload(ctx context.Context) {
	defer close(r.done)
	for last := false; ; {
		r.failure = r.spool.Send(ctx, r.device.client, func(entry *spool.Entry) bool { return entry.Server == r.server }, func(entry *spool.Entry) {
			r.uploaded.Add(1)
			slog.Info("uploaded", "path", entry.Path, "id", entry.ID, "from", entry.From, "until", entry.Until)
		})
		if last || ctx.Err() != nil && r.failure != nil {
			return
		}
		var again <-chan time.Time
		if r.failure != nil {
			slog.Error("not uploaded", "cause", r.failure)
			again = time.After(resendPeriod)
		}
		select {
		case <-r.ending:
			last = true
		case <-r.added:
		case <-again:
		case <-ctx.Done():
			last = true
		}
	}
}

func (r *populating) Finish(_ context.Context, tf *dpl.Timeframe) error {
	close(r.ending)
	defer tf.Wait("uploading to " + r.server)()
	// The wait ends once no object has gone through for a whole patience, whenever the retries began.
	for uploaded, waiting := int64(-1), true; waiting; {
		if uploaded == r.uploaded.Load() {
			r.cancel(fmt.Errorf("gave up after %v", r.device.Patience))
		}
		uploaded = r.uploaded.Load()
		select {
		case <-r.done:
			waiting = false
		case <-time.After(r.device.Patience):
		}
	}
	if r.failure != nil {
		return fmt.Errorf(`%w; another run with this spool sends it, and so does "ccdb send"`, r.failure)
	}
	tf.Count("ccdb_objects_uploaded", r.uploaded.Load())
	left, err := r.spool.Entries()
	if len(left) > 0 {
		tf.Note(fmt.Sprintf(`%s holds %s not meant for %s; "ccdb send" uploads them.`,
			r.spool.Dir, english.Plural(len(left), "calibration object", ""), cmp.Or(r.server, "any server, since there is no --ccdb-upload")))
	}
	return err
}
