package tpc

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

func simulatePP(t *testing.T, timeframes int, seed uint64) (string, sim.Config) {
	flags := simulateFlags{Preset: "pp", Output: t.TempDir(), Orbits: 1, Timeframes: timeframes, Seed: seed, Format: 4}
	config, err := flags.config()
	if err := errors.Join(err, flags.Run()); err != nil {
		t.Fatal(err)
	}
	return flags.Output, config
}

func TestInspectRaw(t *testing.T) {
	file, path := refdata.Read(t, "tpc/three.tf.zst"), filepath.Join(t.TempDir(), "cut.tf")
	if err := os.WriteFile(path, file[:len(file)-1], 0o666); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := inspectRaw(&out, path); err == nil || !strings.Contains(err.Error(), "cut.tf: timeframe 3 is cut off") {
		t.Errorf("got %v", err)
	}
	for _, want := range []string{"run 300000, counter 2, first orbit 1056", "TPC ZS format 4", "410,766, up to time bin 890", "3,386, up to"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is missing from\n%s", want, &out)
		}
	}
}
