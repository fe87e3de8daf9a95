package sim

import (
	"cmp"
	"context"
	"encoding/binary"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// Collisions are the particles of one timeframe, ready to be read out.
type Collisions struct {
	Particles *Particles
	config    Config
	driftMap  *tpcdata.DriftMap
	number    int
}

// Sector is what one sector sees of a timeframe.
type Sector struct {
	Number    int
	Endpoints []zsenc.Endpoint
	Samples   int64
	Hits      Hits
	States    States
}

// Collide draws the collisions of a run's number-th timeframe, counted from 1.
func Collide(config Config, number int) (*Collisions, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	config.Threads = min(cmp.Or(max(0, config.Threads), runtime.GOMAXPROCS(0)), geometry.Sectors)
	driftMap, err := drift.Merge(geometry.NominalDrift(), drift.NominalSource, config.Distortions)
	if err != nil {
		return nil, err
	}
	return &Collisions{Particles: config.collide(number), config: config, driftMap: driftMap, number: number}, nil
}

// ReadOut passes the sectors to visit, one at a time and in order. A sector is valid only during
// that call, so memory is needed for no more sectors than there are threads.
func (c *Collisions) ReadOut(ctx context.Context, visit func(*Sector) error) error {
	entries := c.findEntries(ctx)
	var turns [geometry.Sectors + 1]chan struct{}
	for i := range turns {
		turns[i] = make(chan struct{})
	}
	close(turns[0])
	group, ctx := errgroup.WithContext(ctx)
	for thread := range c.config.Threads {
		group.Go(func() error {
			response, err := newResponse(&c.config, c.driftMap, c.number)
			for number := thread; err == nil && number < geometry.Sectors; number += c.config.Threads {
				sector := c.respond(ctx, response, number, entries)
				select {
				case <-turns[number]:
				case <-ctx.Done():
				}
				if err = ctx.Err(); err == nil {
					err = visit(sector)
				}
				if err == nil {
					close(turns[number+1])
				}
			}
			return err
		})
	}
	return group.Wait()
}

// entries has the state of some particles' tracks wherever they enter a sector, by sector.
type entries [geometry.Sectors][]track

// findEntries follows every particle once, so that each sector can then be simulated on its own.
// Each thread takes a stretch of the particles.
func (c *Collisions) findEntries(ctx context.Context) []entries {
	stretches := make([]entries, c.config.Threads)
	var group sync.WaitGroup
	for i := range stretches {
		group.Go(func() {
			count := c.Particles.Len()
			for id := count * i / len(stretches); id < count*(i+1)/len(stretches) && ctx.Err() == nil; id++ {
				t := newTrack(c.Particles, id, c.config.Bz, c.scattering(id))
				for seen, goesOn := false, true; goesOn; {
					entry := t
					if seen, goesOn = t.traverse(nil); seen {
						stretches[i][entry.sector] = append(stretches[i][entry.sector], entry)
					}
				}
			}
		})
	}
	group.Wait()
	return stretches
}

func (c *Collisions) respond(ctx context.Context, response *response, sector int, stretches []entries) *Sector {
	response.start(sector, seeded(c.config.Seed, c.number, streamResponse, sector))
	for i := range stretches {
		for _, t := range stretches[i][sector] {
			if ctx.Err() != nil {
				return nil
			}
			response.startCollision(c.Particles.Time[t.particle])
			t.traverse(response)
		}
	}
	return response.finish()
}

func (c *Collisions) mark() []byte {
	return binary.LittleEndian.AppendUint64(nil, c.config.Wiring.Fingerprint())
}

func linkOf(endpoint zsenc.Endpoint) tffile.Link {
	return tffile.Link{Origin: "TPC", Description: tffile.RawData, SubSpec: uint32(endpoint.FEE)}
}

// Write reads the timeframe out into a raw file, and shows each sector to visit.
func (c *Collisions) Write(ctx context.Context, w *tffile.Writer, visit func(*Sector) error) error {
	w.Begin(c.config.Identity(c.number), c.config.created(c.number), 1+geometry.Sectors*geometry.EndpointsPerSector)
	if err := w.WriteLink(tffile.MarkLink(), c.mark()); err != nil {
		return err
	}
	err := c.ReadOut(ctx, func(sector *Sector) error {
		for _, endpoint := range sector.Endpoints {
			if err := w.WriteLink(linkOf(endpoint), endpoint.Blocks...); err != nil {
				return err
			}
		}
		return visit(sector)
	})
	if err != nil {
		return err
	}
	return w.End()
}

// Timeframe is a simulated timeframe in memory.
type Timeframe struct {
	tffile.Identity
	// Payloads has the pages of each endpoint and orbit, as a raw file's blocks would.
	Payloads [][]byte
	Samples  int64
	Truth
}

// Simulate returns a run's number-th timeframe, counted from 1.
func Simulate(ctx context.Context, config Config, number int) (*Timeframe, error) {
	collisions, err := Collide(config, number)
	if err != nil {
		return nil, err
	}
	tf := &Timeframe{Identity: config.Identity(number), Truth: Truth{Particles: *collisions.Particles}}
	err = collisions.ReadOut(ctx, func(sector *Sector) error {
		for _, endpoint := range sector.Endpoints {
			for _, block := range endpoint.Blocks {
				tf.Payloads = append(tf.Payloads, slices.Clone(block))
			}
		}
		tf.Samples += sector.Samples
		tf.Hits.addAll(&sector.Hits)
		tf.States.addAll(&sector.States)
		return nil
	})
	return tf, err
}
