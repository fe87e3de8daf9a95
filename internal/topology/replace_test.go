package topology

import (
	"slices"
	"testing"
)

func TestAReplacementTakesOverOptions(t *testing.T) {
	const old = chain + "  options: {cut: 7}\n"
	for more, want := range map[string]string{
		"- {name: other, type: stage, replaces: stage}":                    "7",
		"- {name: other, type: stage, replaces: stage, options: {cut: 8}}": "8",
	} {
		devices := mustBuild(t, old+more, Request{}).Devices
		if len(devices) != 2 || devices[1].Name != "other" || !slices.Equal(devices[1].Options["cut"], []string{want}) {
			t.Errorf("%s gives %+v", more, devices)
		}
	}
	if devices := mustBuild(t, old+"- {name: summer, replaces: absent}", Request{}).Devices; len(devices) != 3 {
		t.Errorf("with nothing to replace, it gives %+v", devices)
	}
	_, err := build(old+"- {name: a, type: stage, replaces: stage}\n- {name: b, type: stage, replaces: stage}", Request{})
	wantError(t, err, "w:6:", "already replaced by a")
}
