package version

import (
	"runtime/debug"
	"testing"
)

func TestOnlyAVersionThatFixesAllCodeStandsAlone(t *testing.T) {
	published := &debug.Module{Path: driftline, Version: "v0.1.0"}
	for _, test := range []struct {
		main       string
		dependency *debug.Module
		want       string
	}{
		{"v1.2.3", published, "v1.2.3"},
		{"v1.2.3", &debug.Module{Version: "v0.1.0", Replace: published}, "v1.2.3"},
		{"v1.2.3", &debug.Module{Version: "v0.1.0", Replace: &debug.Module{Path: "../driftline", Version: devel}}, "v1.2.3+id"},
		{"v1.2.3", &debug.Module{Version: devel}, "v1.2.3+id"},
		{"v1.2.3+dirty", published, "v1.2.3+dirty.id"},
		{devel, published, "devel+id"},
		{"", published, "devel+id"},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: test.main}, Deps: []*debug.Module{test.dependency}}
		if got := of(info, func() string { return "id" }); got != test.want {
			t.Errorf("%q with %+v is %s, want %s", test.main, test.dependency, got, test.want)
		}
	}
}
