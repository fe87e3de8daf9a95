package options

import (
	"errors"
	"log/slog"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
)

type Nested struct {
	Depth int8 `option:"depth" default:"-1" key:"Group.depth"`
}

type sample struct {
	Nested
	Count   uint16        `option:"count" default:"5" flag:"count" help:"How many."`
	Ratio   float32       `option:"ratio"`
	On      bool          `option:"on"`
	Text    string        `option:"text"`
	Mode    string        `option:"mode" default:"auto" enum:"auto,off"`
	Wait    time.Duration `option:"wait"`
	Level   slog.Level    `option:"level"`
	Field   *float64      `option:"field"`
	Lanes   []int         `option:"lanes" default:"1"`
	Address netip.Addr    `option:"address"`
}

func TestValuesAndDefaults(t *testing.T) {
	for _, c := range []struct {
		values port.Values
		want   sample
	}{
		{nil, sample{Nested: Nested{-1}, Count: 5, Mode: "auto", Lanes: []int{1}}},
		{
			port.Values{
				"depth": {"+7"}, "count": {" 010 "}, "ratio": {"1e-1"}, "on": {"tRUE"}, "text": {" a "}, "mode": {"OFF "}, "wait": {"1m"},
				"level": {"warn"}, "field": {"0"}, "lanes": {"3", "4"}, "address": {"::1"},
			},
			sample{Nested{7}, 10, 0.1, true, " a ", "off", time.Minute, slog.LevelWarn, new(0.0), []int{3, 4}, netip.IPv6Loopback()},
		},
	} {
		var got sample
		if err := Set(&got, c.values); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%v gives %+v, %v", c.values, got, err)
		}
	}
}

func TestWrongValuesNameTheirOption(t *testing.T) {
	for _, c := range []struct{ option, values, want string }{
		{"count", "65536", "from 0 to 65535"}, {"count", "-1", "from 0 to 65535"}, {"count", "1|2", "one value"}, {"depth", "128", "8 bits"},
		{"ratio", "NaN", "finite"}, {"ratio", "1e39", "finite"}, {"ratio", "0,5", "finite"}, {"on", "maybe", "true or false"},
		{"mode", "on", "none of auto, off"}, {"wait", "5", "with a unit"}, {"lanes", "1|x", `"x"`}, {"cuont", "1", "did you mean count?"},
	} {
		err := Set(new(sample), port.Values{c.option: strings.Split(c.values, "|")})
		if wrong, ok := errors.AsType[*port.OptionError](err); !ok || wrong.Option != c.option || !strings.Contains(wrong.Reason, c.want) {
			t.Errorf("%s=%s gives %v, want %q", c.option, c.values, err, c.want)
		}
	}
}

func TestRequired(t *testing.T) {
	err := Set(new(struct {
		Files []string `option:"files" required:"true" flag:"input"`
	}), port.Values{"files": {}})
	if err == nil || !strings.Contains(err.Error(), "give --input") {
		t.Errorf("got %v", err)
	}
}

func TestDeclared(t *testing.T) {
	declared, err := Declared(new(sample))
	if err != nil {
		t.Fatal(err)
	}
	var types []string
	for _, option := range declared {
		types = append(types, option.Type)
	}
	if got := strings.Join(types, " "); got != "int int number bool string string duration level number int addr" {
		t.Errorf("the types are %s", got)
	}
	if declared[0].Key != "Group.depth" || declared[1].Flag != "count" || declared[1].Help != "How many." || !declared[9].Repeated {
		t.Errorf("got %+v", declared)
	}
}

func TestWrongDeclarations(t *testing.T) {
	for want, target := range map[string]any{
		"of a type that options can have": new(struct {
			M map[string]int `option:"m"`
		}),
		"must be an exported field": new(struct {
			n int `option:"n"`
		}),
		"declared twice": new(struct {
			Nested
			Again int `option:"depth"`
		}),
		"the default of option n": new(struct {
			N uint8 `option:"n" default:"256"`
		}),
	} {
		if _, err := Declared(target); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzSet(f *testing.F) {
	for _, name := range []string{"count", "ratio", "mode", "wait", "level", "field", "lanes", "unknown"} {
		f.Add(name, "1")
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		err := Set(new(sample), port.Values{name: {text}})
		if wrong, ok := errors.AsType[*port.OptionError](err); err != nil && (!ok || wrong.Option != name) {
			t.Errorf("the error is not about this option: %v", err)
		}
	})
}
