package dpltest_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
)

// sloppy makes the mistake that its option names.
type sloppy struct {
	In      dpl.Input[charges]
	Out     dpl.Output[charges]
	Mistake string `option:"mistake"`
	kept    []uint16
}

func (s *sloppy) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if s.Mistake == "omit" {
		return nil
	}
	out, err := s.Out.MakeUnzeroed(ctx, tf, 2)
	if err != nil {
		return err
	}
	copy(out.ADC, s.kept)
	switch s.Mistake {
	case "write input":
		s.In.Get(tf).ADC[0] = 1
	case "keep input":
		s.kept = s.In.Get(tf).ADC
	case "keep output":
		s.kept = out.ADC
	case "stale column":
		before := out.ADC
		_, err = s.Out.Make(ctx, tf, 3)
		before[0] = 1
	}
	return err
}

var someCharges = dpltest.In("TST/IN", &charges{ADC: []uint16{7, 8}})

func start[T any](t *testing.T, config dpltest.Config) *dpltest.Device {
	t.Helper()
	device, err := dpltest.Start(t.Context(), dpl.Define[T]("device", ""), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := device.Close(); err != nil {
			t.Error(err)
		}
	})
	return device
}

func TestMisuseOfBuffersIsCaught(t *testing.T) {
	for mistake, soundCalls := range map[string]int{"write input": 0, "stale column": 0, "keep input": 1, "keep output": 1} {
		device := start[sloppy](t, dpltest.Config{Options: []string{"mistake=" + mistake}})
		for range soundCalls {
			if _, err := device.Process(t.Context(), someCharges); err != nil {
				t.Fatalf("%s: %v", mistake, err)
			}
		}
		if _, err := device.Process(t.Context(), someCharges); !errors.Is(err, dpltest.ErrBufferMisuse) || !strings.Contains(err.Error(), "(*sloppy).Process") {
			t.Errorf("%s: got %v", mistake, err)
		}
	}
}

func TestUnzeroedOutputIsJunk(t *testing.T) {
	result, err := start[sloppy](t, dpltest.Config{}).Process(t.Context(), someCharges)
	if err != nil {
		t.Fatal(err)
	}
	if got := dpltest.Out[charges](result, "out").ADC; len(got) != 2 || slices.Contains(got, 0) {
		t.Errorf("got %v", got)
	}
}

func TestOmittedOutputFailsTheTimeframeIfWanted(t *testing.T) {
	for _, unwanted := range [][]string{nil, {"TST/OUT"}} {
		result, err := start[sloppy](t, dpltest.Config{Options: []string{"mistake=omit"}, Unwanted: unwanted}).Process(t.Context(), someCharges)
		if err != nil || strings.Contains(result.Failure, "TST/OUT") != (unwanted == nil) || dpltest.Out[charges](result, "out") != nil {
			t.Errorf("unwanted %v: got %+v, %v", unwanted, result, err)
		}
	}
}

func TestWrongValuesAreNamed(t *testing.T) {
	device := start[amplifier](t, dpltest.Config{Memory: 100})
	for want, values := range map[string][]dpltest.Value{
		"required input TST/WEAK": nil,
		"did you mean TST/WEAK":   {dpltest.In("TST/WEEK", &charges{})},
		"{adc uint8}":             {dpltest.In("TST/WEAK", &struct{ ADC []uint8 }{})},
		"fixed-width":             {dpltest.In("TST/WEAK", &struct{ ADC []int }{})},
		"needs 102 bytes":         {dpltest.In("TST/WEAK", &charges{ADC: make([]uint16, 51)})},
	} {
		if _, err := device.Process(t.Context(), values...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOutputsFeedAnotherDevice(t *testing.T) {
	first, err := start[amplifier](t, dpltest.Config{}).Process(t.Context(), dpltest.In("TST/WEAK", &charges{ADC: []uint16{3}}))
	if err != nil {
		t.Fatal(err)
	}
	second, err := start[amplifier](t, dpltest.Config{Inputs: map[string]string{"in": "TST/STRONG"}}).Process(t.Context(), first.Values...)
	if err != nil {
		t.Fatal(err)
	}
	if got := dpltest.Out[charges](second, "TST/STRONG").ADC; !slices.Equal(got, []uint16{12}) {
		t.Errorf("got %v", got)
	}
}

type patient struct{}

func (patient) Process(_ context.Context, tf *dpl.Timeframe) error {
	<-tf.Stopping()
	tf.Note("stopped")
	return dpl.ErrEndOfStream
}

func TestStopReachesAWaitingSource(t *testing.T) {
	device := start[patient](t, dpltest.Config{})
	go device.Stop()
	if result, err := device.Process(t.Context()); !errors.Is(err, dpl.ErrEndOfStream) || len(result.Notes) != 1 {
		t.Errorf("got %+v, %v", result, err)
	}
}
