package conditions

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/driftline-dpl/driftline/internal/port"
)

// Fetcher returns the device that makes kept outputs of the conditions that the given devices declare.
func Fetcher(definitions []port.Definition) port.Definition {
	return port.Definition{
		Type: port.Type{
			Name: port.FetcherType, Help: "Fetches and decodes conditions for the other devices. --ccdb adds it.",
			Options: []port.Option{{Name: port.FetcherOption, Type: "string", Repeated: true, Required: true, Help: "Set by the workflow."}},
		},
		Sketch: func() port.Description { return port.Description{} },
		New: func(values port.Values) (port.Device, error) {
			return newFetcher(definitions, values[port.FetcherOption])
		},
	}
}

type fetcher struct {
	description port.Description
	conditions  []port.Condition
	decoders    []*port.Decoder
	// sent has the object that the scheduler keeps for each output. It is nil while it keeps none.
	sent []port.Found
}

func newFetcher(definitions []port.Definition, texts []string) (*fetcher, error) {
	f := &fetcher{}
	for i, text := range texts {
		var fetched port.Fetched
		var decoder *port.Decoder
		err := json.Unmarshal([]byte(text), &fetched)
		for j := 0; j < len(definitions) && decoder == nil && err == nil; j++ {
			decoder = definitions[j].Decoder(fetched.Decoder)
		}
		if decoder == nil {
			return nil, &port.OptionError{Option: port.FetcherOption, Reason: "it names no condition of this program; leave it to the workflow"}
		}
		f.conditions, f.decoders = append(f.conditions, fetched.Condition), append(f.decoders, decoder)
		f.description.Outputs = append(f.description.Outputs, port.Output{
			Name: fmt.Sprint("object", i), Descriptor: fetched.Descriptor, Schema: decoder.Schema, Cadence: port.Kept,
		})
	}
	if len(texts) == 0 {
		return nil, &port.OptionError{Option: port.FetcherOption, Reason: "--ccdb adds this device; leave it out of the workflow"}
	}
	return f, nil
}

func (f *fetcher) Description() port.Description                { return f.description }
func (f *fetcher) Configure(context.Context, *port.Setup) error { return nil }
func (f *fetcher) Sync(context.Context) error                   { return nil }
func (f *fetcher) Recover(*port.Run) error                      { return nil }
func (f *fetcher) Close() error                                 { return nil }

func (f *fetcher) Start(context.Context, *port.Run) error {
	f.sent = nil
	return nil
}

func (f *fetcher) Handle(ctx context.Context, call *port.Call) error {
	if call.Occasion != port.OnTimeframe {
		return nil
	}
	sent := f.sent
	f.sent = nil // as it will be if this call fails
	answers, err := call.Host.Lookup(ctx, call.Identity, f.conditions)
	if err != nil {
		return err
	}
	keep := &port.Keep{Validity: answers.Validity}
	call.Outputs = make([]*port.Data, len(f.conditions))
	for i, found := range answers.Found {
		switch {
		case found.Body == nil:
		case sent != nil && sent[i].Object == found.Object:
			keep.Unchanged = append(keep.Unchanged, i)
		default:
			if err := f.send(ctx, call, i, &found); err != nil {
				return err
			}
		}
	}
	f.sent, call.Result.Keep, call.Result.Used = answers.Found, keep, answers.Used()
	return nil
}

// send decodes an object into the pool.
func (f *fetcher) send(ctx context.Context, call *port.Call, output int, found *port.Found) error {
	var data *port.Data
	if err := found.Decode(ctx, func(body []byte) (err error) {
		data, err = f.decoders[output].Decode(body)
		return err
	}); err != nil {
		return err
	}
	sizes, err := data.Sizes(data.Lengths)
	if err != nil {
		return err
	}
	buffers, err := call.Host.Resize(ctx, output, sizes, nil)
	for i := 0; i < len(buffers) && err == nil; i++ {
		copy(buffers[i], data.Bytes[i])
	}
	call.Outputs[output] = data
	return err
}
