package dpltest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
)

type charges struct {
	ADC []uint16
}

type amplifier struct {
	In   dpl.Input[charges]  `data:"TST/WEAK"`
	Out  dpl.Output[charges] `data:"TST/STRONG"`
	Gain uint16              `option:"gain" default:"2"`
}

func (a *amplifier) Process(ctx context.Context, tf *dpl.Timeframe) error {
	in := a.In.Get(tf)
	out, err := a.Out.Make(ctx, tf, len(in.ADC))
	if err != nil {
		return err
	}
	for i, adc := range in.ADC {
		out.ADC[i] = adc * a.Gain
	}
	return nil
}

func Example() {
	ctx := context.Background()
	device, err := dpltest.Start(ctx, dpl.Define[amplifier]("amplifier", ""), dpltest.Config{Options: []string{"gain=10"}})
	if err != nil {
		log.Fatal(err)
	}
	result, err := device.Process(ctx, dpltest.In("TST/WEAK", &charges{ADC: []uint16{1, 2, 3}}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(dpltest.Out[charges](result, "TST/STRONG").ADC, device.Close())
	// Output: [10 20 30] <nil>
}
