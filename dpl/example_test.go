package dpl_test

import (
	"context"
	"fmt"
	"log"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
)

type hits struct {
	Charge []uint16 `arrow:"charge" unit:"ADC"`
}

// cut is a device without state.
type cut struct {
	All    dpl.Input[hits]  `data:"TST/HITS"`
	Strong dpl.Output[hits] `data:"TST/STRONG"`
	MinQ   uint16           `option:"min-q" default:"5" help:"Drop hits below this charge."`
}

func (c *cut) Process(ctx context.Context, tf *dpl.Timeframe) error {
	in := c.All.Get(tf)
	out, err := c.Strong.MakeUnzeroed(ctx, tf, len(in.Charge))
	if err != nil {
		return err
	}
	kept := 0
	for _, charge := range in.Charge {
		if charge >= c.MinQ {
			out.Charge[kept] = charge
			kept++
		}
	}
	_, err = c.Strong.Make(ctx, tf, kept) // trims the output
	return err
}

func Example() {
	ctx := context.Background()
	device, err := dpltest.Start(ctx, dpl.Define[cut]("cut", "Keeps strong hits."), dpltest.Config{})
	if err != nil {
		log.Fatal(err)
	}
	result, err := device.Process(ctx, dpltest.In("TST/HITS", &hits{Charge: []uint16{3, 9, 4, 20}}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(dpltest.Out[hits](result, "TST/STRONG").Charge, device.Close())
	// Output: [9 20] <nil>
}

type total struct {
	Run    uint32
	Charge uint64 `unit:"ADC"`
}

// integrator has state that belongs to one run, and a result at its end.
type integrator struct {
	Hits  dpl.Input[hits]   `data:"TST/HITS"`
	Total dpl.Output[total] `data:"TST/TOTAL,summary"`
}

type integration struct {
	*integrator
	sum total
}

func (i *integrator) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	return &integration{integrator: i, sum: total{Run: run.Number}}, nil
}

func (i *integration) Process(_ context.Context, tf *dpl.Timeframe) error {
	for _, charge := range i.Hits.Get(tf).Charge {
		i.sum.Charge += uint64(charge)
	}
	return nil
}

func (i *integration) Finish(ctx context.Context, tf *dpl.Timeframe) error {
	return i.Total.Put(ctx, tf, &i.sum)
}

func ExampleStarter() {
	ctx := context.Background()
	device, err := dpltest.Start(ctx, dpl.Define[integrator]("integrator", "Sums up the charge of a run."), dpltest.Config{Run: dpl.Run{Number: 7}})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		if _, err := device.Process(ctx, dpltest.In("TST/HITS", &hits{Charge: []uint16{10, 1}})); err != nil {
			log.Fatal(err)
		}
	}
	result, err := device.Finish(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v %v\n", *dpltest.Out[total](result, "TST/TOTAL"), device.Close())
	// Output: {Run:7 Charge:33} <nil>
}

func ExampleList() {
	clustersOfTracks := dpl.List[uint32]{Offsets: []int64{0, 2, 2, 5}, Values: []uint32{4, 8, 1, 2, 3}}
	fmt.Println(clustersOfTracks.Row(0), clustersOfTracks.Row(1), clustersOfTracks.Row(2))
	// Output: [4 8] [] [1 2 3]
}
