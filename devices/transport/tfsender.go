package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/devices/raw/rawdata"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/outfile"
)

// tfSender offers a readout node's piece of each timeframe.
type tfSender struct {
	Raw   dpl.AnyInput `data:"*/RAWDATA,optional"`
	Other dpl.AnyInput `data:"FLP/OTHERBLOCKS,optional"`
	outlet
}

func (s *tfSender) Declare() error { return s.declare(timeframesChannel) }

func (s *tfSender) Configure(ctx context.Context, setup *dpl.Setup) error {
	if setup.Replicas > 1 {
		return errors.New("it cannot be replicated, since a sender has a piece of every timeframe")
	}
	return s.outlet.Configure(ctx, setup)
}

// savedPieces matches the files of the pieces that no node has stored.
func (s *tfSender) savedPieces() string {
	return "failed-" + s.Node + "-[0-9][0-9][0-9][0-9][0-9][0-9]*.tf"
}

func (s *tfSender) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	if run.Holdable == 0 {
		return nil, errors.New("it cannot be expendable")
	}
	if err := errors.Join(run.Output.Claim(s.savedPieces()), s.Recover(run)); err != nil {
		return nil, fmt.Errorf("it must be able to save the pieces that fail: %w", err)
	}
	sending, err := s.start(run, "tf-assigner", func(p *piece) (string, error) {
		path := filepath.Join(run.Output.Dir, fmt.Sprintf("failed-%s-%06d.tf", s.Node, p.number))
		return path, savePiece(path, p)
	})
	return &tfSenderRun{sending: sending, device: s}, err
}

func (s *tfSender) Recover(run *dpl.Run) error {
	return run.Output.Salvage(s.savedPieces(), (*outfile.File).Discard)
}

type tfSenderRun struct {
	*sending
	device *tfSender
	key    assign.Key
}

func (r *tfSenderRun) Process(ctx context.Context, tf *dpl.Timeframe) error {
	r.key = nextKey(r.key, tf.Counter)
	return r.send(ctx, tf, r.key, slices.Concat(r.device.Raw.All(tf), r.device.Other.All(tf)))
}

// nextKey puts before a counter how often counters have started again, as they do in a replay
// of several runs or loops. A timeframe without a counter follows the one before it.
func nextKey(last assign.Key, counter uint32) assign.Key {
	const lap = 1 << 32
	if counter == 0 {
		return last + 1
	}
	key := last/lap*lap + assign.Key(counter)
	if key <= last {
		key += lap
	}
	return key
}

func savePiece(path string, p *piece) error {
	links := map[tffile.Link][][]byte{}
	for i := range p.values {
		blocks, err := dpl.As[rawdata.Blocks](&p.values[i])
		if err != nil {
			return err
		}
		for row := range blocks.Len() {
			links[blocks.Link(row)] = append(links[blocks.Link(row)], blocks.Payload.Row(row))
		}
		if blocks.Mark != 0 {
			links[tffile.MarkLink()] = [][]byte{binary.LittleEndian.AppendUint64(nil, blocks.Mark)}
		}
	}
	file, err := outfile.Create(path)
	if err != nil {
		return err
	}
	writer := tffile.NewWriter(file)
	identity := tffile.Identity{Run: p.identity.Run, Counter: p.identity.Counter, FirstOrbit: p.identity.FirstOrbit}
	writer.Begin(identity, time.UnixMilli(int64(p.identity.CreatedMs)), len(links))
	for _, link := range slices.SortedFunc(maps.Keys(links), tffile.Link.Compare) {
		err = errors.Join(err, writer.WriteLink(link, links[link]...))
	}
	if err = errors.Join(err, writer.End()); err != nil {
		return errors.Join(err, file.Discard())
	}
	return file.Commit()
}
