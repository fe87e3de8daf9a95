package dpl_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/port"
)

type tracks struct {
	Momentum []float32        `arrow:"pt" unit:"GeV/c" scale:"0.5"`
	Hits     dpl.List[uint32] `arrow:"hits,list"`
	Vertices struct {
		Position [][3]float64
		Found    bool
	}
	Shift   int8
	Label   string
	Scratch map[string]int `arrow:"-"`
}

// scripted runs whatever its context holds.
type scripted struct {
	In      dpl.Input[hits]    `data:"TST/*,optional"`
	Hits    dpl.Output[hits]   `data:"OUT/HITS,sporadic"`
	Tracks  dpl.Output[tracks] `data:"OUT/TRACKS,sporadic"`
	Period  dpl.Timer          `option:"period" default:"1s"`
	counter int
}

type (
	script    func(s *scripted, tf *dpl.Timeframe) error
	scriptKey struct{}
)

func (s *scripted) Process(ctx context.Context, tf *dpl.Timeframe) error {
	return ctx.Value(scriptKey{}).(script)(s, tf)
}

func (s *scripted) Tick(ctx context.Context, tf *dpl.Timeframe) error { return s.Process(ctx, tf) }

var background = context.Background()

func with(code script) context.Context { return context.WithValue(background, scriptKey{}, code) }

func start(t *testing.T) *dpltest.Device {
	t.Helper()
	device, err := dpltest.Start(t.Context(), dpl.Define[scripted]("scripted", ""), dpltest.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = device.Close() })
	return device
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestDescription(t *testing.T) {
	description := port.Unseal(dpl.Define[scripted]("scripted", "")).Sketch()
	out := description.Outputs[1]
	got := fmt.Sprintln(description.Timer, description.Inputs[0].Descriptor, description.Inputs[0].Need, out.Name, out.Cadence, out.Schema, out.Schema.Tables[0].Columns[0].Unit)
	want := "1s TST/* optional tracks sporadic {pt float32, hits list of uint32} vertices{position [3]float64} scalars(shift int8, label string, vertices_found bool) GeV/c\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

type idle struct{}

func (idle) Process(context.Context, *dpl.Timeframe) error { return nil }

type withPort[T any] struct {
	idle
	Port dpl.Input[T]
}

func startError[T any]() error {
	_, err := dpltest.Start(background, dpl.Define[T]("device", ""), dpltest.Config{})
	return err
}

func TestWrongDeclarations(t *testing.T) {
	for want, err := range map[string]error{
		"is not a struct":          startError[withPort[[]uint8]](),
		"field n is a []int":       startError[withPort[struct{ N []int }]](),
		"field n is a int":         startError[withPort[struct{ N int }]](),
		"nothing to send":          startError[withPort[struct{ When time.Time }]](),
		`needs the tag`:            startError[withPort[struct{ L dpl.List[uint8] }]](),
		"two fields have the name": startError[withPort[struct{ Id, ID []uint8 }]](),
		"only list can follow": startError[withPort[struct {
			N []uint8 `arrow:"n,lists"`
		}]](),
		"is not a struct{Offsets": startError[withPort[struct {
			N []uint8 `arrow:"n,list"`
		}]](),
		"can have no wildcard": startError[struct {
			idle
			Out dpl.Output[hits] `data:"TST/*"`
		}](),
		`"sporadic", which is none of`: startError[struct {
			idle
			In dpl.Input[hits] `data:"TST/A,sporadic"`
		}](),
		"must be exported": startError[struct {
			idle
			in dpl.Input[hits] `data:"TST/A"`
		}](),
		"is no dpl.Input": startError[struct {
			idle
			In *dpl.Input[hits] `data:"TST/A"`
		}](),
		"with NewAnyOutput": startError[struct {
			idle
			Out dpl.AnyOutput
		}](),
		"no method Tick": startError[struct {
			idle
			Period dpl.Timer `option:"period" default:"1s"`
		}](),
	} {
		wantError(t, err, want)
	}
}

func TestDefinePanicsWithoutProcess(t *testing.T) {
	defer func() { wantError(t, fmt.Errorf("%v", recover()), "needs a method Process or Start") }()
	dpl.Define[struct{}]("empty", "")
}

func TestGrowingAndTrimmingKeepsContentAndZeroesTheRest(t *testing.T) {
	device := start(t)
	rapid.Check(t, func(t *rapid.T) {
		lengths, reserved := rapid.SliceOfN(rapid.IntRange(0, 5000), 1, 6).Draw(t, "lengths"), rapid.Bool().Draw(t, "reserved")
		var want []uint16
		result, err := device.Process(with(func(s *scripted, tf *dpl.Timeframe) error {
			if reserved {
				if err := s.Hits.Reserve(tf, 5000); err != nil {
					return err
				}
			}
			var earlier []uint16
			for step, length := range lengths {
				out, err := s.Hits.Make(background, tf, length)
				if err != nil {
					return err
				}
				want = append(want, make([]uint16, length)...)[:length]
				if !slices.Equal(out.Charge, want) || reserved && len(earlier) > 0 && length > 0 && &earlier[0] != &out.Charge[0] {
					return fmt.Errorf("step %d changed or moved the column", step)
				}
				for i := 0; i < length; i += 3 {
					out.Charge[i], want[i] = uint16(step+1), uint16(step+1)
				}
				earlier = out.Charge
			}
			return nil
		}))
		if err != nil || !slices.Equal(dpltest.Out[hits](result, "OUT/HITS").Charge, want) {
			t.Fatal(err)
		}
	})
}

func TestPutSendsEveryKindOfField(t *testing.T) {
	want := &tracks{Momentum: []float32{1, 2}, Hits: dpl.List[uint32]{Offsets: []int64{0, 1, 3}, Values: []uint32{7, 8, 9}}, Shift: -2, Label: "é"}
	want.Vertices.Position, want.Vertices.Found = [][3]float64{{1, 2, 3}}, true
	result, err := start(t).Process(with(func(s *scripted, tf *dpl.Timeframe) error { return s.Tracks.Put(background, tf, want) }))
	if got := dpltest.Out[tracks](result, "tracks"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestUnsoundOutputsAreNotSent(t *testing.T) {
	changed := func(change func(*tracks)) script {
		return func(s *scripted, tf *dpl.Timeframe) error {
			out, err := s.Tracks.Make(background, tf, 2, 0, 0)
			change(out)
			return errors.Join(err, s.Hits.Put(background, tf, &hits{}))
		}
	}
	made := func(lengths ...int) script {
		return func(s *scripted, tf *dpl.Timeframe) error {
			_, err := s.Tracks.Make(background, tf, lengths...)
			return err
		}
	}
	device := start(t)
	for want, code := range map[string]script{
		"column pt was replaced":     changed(func(out *tracks) { out.Momentum = append(out.Momentum, 1) }),
		"column position was":        changed(func(out *tracks) { out.Vertices.Position = make([][3]float64, 1) }),
		"offsets of list hits":       changed(func(out *tracks) { out.Hits.Offsets[1] = 1 }),
		"use a column of bytes":      changed(func(out *tracks) { out.Label = strings.Repeat("x", 1<<17) }),
		"got 1 lengths":              made(1),
		"cannot have a length of -1": made(-1, 0, 0),
		"others of its table have 1": func(s *scripted, tf *dpl.Timeframe) error {
			return s.Tracks.Put(background, tf, &tracks{Momentum: []float32{1}})
		},
	} {
		result, err := device.Process(with(code))
		if wantError(t, err, want); len(result.Values) > 0 {
			t.Errorf("%s: an output was sent", want)
		}
	}
	_, err := device.Tick(with(made(0, 0, 0)))
	wantError(t, err, "must be tagged summary")
}

func TestOptionalWildcardInput(t *testing.T) {
	device := start(t)
	var seen string
	look := with(func(s *scripted, tf *dpl.Timeframe) error {
		seen += fmt.Sprint(tf.Number, s.In.Present(tf))
		for descriptor, value := range s.In.All(tf) {
			seen += fmt.Sprintf(" %s%d", descriptor, value.Charge)
		}
		seen += ";"
		return nil
	})
	_, noneErr := device.Process(look)
	_, twoErr := device.Process(look, dpltest.In("TST/A", &hits{Charge: []uint16{1}}), dpltest.In("TST/B/2", &hits{}))
	if want := "1 false;2 true TST/A[1] TST/B/2[];"; noneErr != nil || twoErr != nil || seen != want {
		t.Errorf("got %q, %v, %v", seen, noneErr, twoErr)
	}
}

func TestReportsFromManyGoroutinesAreBounded(t *testing.T) {
	result, err := start(t).Process(with(func(s *scripted, tf *dpl.Timeframe) error {
		var group sync.WaitGroup
		for range 150 {
			group.Go(func() {
				tf.Damage(errors.New("x" + strings.Repeat("é", 5000)))
				tf.Note("once")
				tf.Count("pages", 2)
			})
		}
		group.Wait()
		tf.Fail(errors.New("hopeless"))
		return s.Hits.Put(background, tf, &hits{})
	}))
	if err != nil || len(result.Damage) != 101 || result.Damage[100] != "and 50 more faults" || len(result.Damage[0]) > 2100 || !utf8.ValidString(result.Damage[0]) {
		t.Errorf("got %d causes, %v", len(result.Damage), err)
	}
	if len(result.Notes) != 1 || result.Counts["pages"] != 300 || result.Failure != "hopeless" || len(result.Values) > 0 {
		t.Errorf("got %q, %v, %q and %d outputs", result.Notes, result.Counts, result.Failure, len(result.Values))
	}
}

func TestStateDoesNotCrossRuns(t *testing.T) {
	device := start(t)
	var counts []int
	count := with(func(s *scripted, _ *dpl.Timeframe) error {
		s.counter++
		counts = append(counts, s.counter)
		return nil
	})
	for range 2 {
		_, firstErr := device.Process(count)
		_, secondErr := device.Process(count)
		if err := errors.Join(firstErr, secondErr, device.StartRun(t.Context(), dpl.Run{})); err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(counts, []int{1, 2, 1, 2}) {
		t.Errorf("got %d", counts)
	}
}

// splitter has as many outputs as its option says.
type splitter struct {
	idle
	Lanes uint8 `option:"lanes" default:"2"`
	Out   []dpl.Output[hits]
}

func (s *splitter) Declare() error {
	for lane := range s.Lanes {
		s.Out = append(s.Out, dpl.NewOutput[hits](fmt.Sprintf("TST/LANE/%d", lane)))
	}
	return nil
}

func TestPortsThatDependOnOptions(t *testing.T) {
	device, err := port.Unseal(dpl.Define[splitter]("splitter", "")).New(map[string][]string{"lanes": {"3"}})
	if err != nil {
		t.Fatal(err)
	}
	if outputs := device.Description().Outputs; len(outputs) != 3 || outputs[2].Name != "out2" || outputs[2].Descriptor != "TST/LANE/2" {
		t.Errorf("got %+v", outputs)
	}
}
