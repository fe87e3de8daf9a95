package tpc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
)

// driftMapperDevice returns the definition of tpc-drift-map.
func driftMapperDevice() dpl.Definition {
	return dpl.Define[driftMapper]("tpc-drift-map", "Merges the drift velocity and the distortion maps into one table for the node.")
}

// inConditions begins the name of a distortion map that is a condition.
const inConditions = "ccdb:"

type driftMapper struct {
	VDrift dpl.Condition[calib.VDrift] `ccdb:"TPC/Calib/VDriftTgl,optional"`
	Stored []dpl.Condition[storedDistortions]
	Map    dpl.Output[tpcdata.DriftMap] `data:"TPC/DRIFTMAP,kept"`

	Distortions   []string `option:"distortions" effect:"content" flag:"distortions" help:"A file of distortion maps, or ccdb:PATH for a condition with such a file. Repeatable."`
	NoDistortions bool     `option:"no-distortions" flag:"no-distortions" default:"false" help:"Track without distortion maps, although there are conditions."`
	Demanded      bool     `option:"demand-distortions" default:"false" help:"With --ccdb, demand a distortion map and VDriftTgl, unless --no-distortions is given."`
	Scales        []string `option:"scale" help:"NAME=FACTOR replaces the scale of the distortion map of that name. Repeatable."`
	Velocity      *float32 `option:"velocity" help:"The drift velocity in cm/us. It replaces the condition VDriftTgl."`
	TimeOffset    *float32 `option:"time-offset" help:"Microseconds that the drift seems longer, beyond the electronics' one time bin. It replaces that of VDriftTgl."`

	scales    map[string]float32
	fromFiles []drift.Distortion
}

// storedDistortions is a file of distortion maps as a condition.
type storedDistortions struct{ File []uint8 }

func (s *storedDistortions) UnmarshalBinary(data []byte) error {
	s.File = data
	_, err := drift.Parse(data)
	return err
}

func (d *driftMapper) Declare() error {
	if d.NoDistortions && len(d.Distortions) > 0 {
		return errors.New("--no-distortions contradicts --distortions")
	}
	if d.Velocity != nil {
		d.VDrift.Skip()
	} else if d.Demanded && !d.NoDistortions {
		d.VDrift = dpl.NewCondition[calib.VDrift](calib.VDriftPath)
	}
	for _, source := range d.Distortions {
		if path, isCondition := strings.CutPrefix(source, inConditions); isCondition {
			if path == "" || strings.Contains(path, ",") {
				return fmt.Errorf("--distortions %s: give one path, as in %sTPC/Calib/Distortions", source, inConditions)
			}
			d.Stored = append(d.Stored, dpl.NewCondition[storedDistortions](path))
		}
	}
	d.scales = map[string]float32{}
	for _, text := range d.Scales {
		cut := strings.LastIndex(text, "=")
		factor, err := strconv.ParseFloat(strings.TrimSpace(text[cut+1:]), 32)
		if cut < 0 || err != nil {
			return fmt.Errorf("option scale is %q; give NAME=FACTOR", text)
		}
		d.scales[strings.TrimSpace(text[:cut])] = float32(factor)
	}
	return nil
}

func (d *driftMapper) Configure(_ context.Context, setup *dpl.Setup) (err error) {
	switch {
	case len(d.Stored) > 0 && !setup.HasConditions:
		return fmt.Errorf("--distortions %sPATH needs --ccdb", inConditions)
	case d.Demanded && setup.HasConditions && len(d.Distortions) == 0 && !d.NoDistortions:
		return fmt.Errorf("there is no distortion map that can be read, so the tracks would not be calibrated (O2's own maps are not read): "+
			"give --distortions FILE or --distortions %sPATH, or --no-distortions to track without", inConditions)
	}
	files := slices.DeleteFunc(slices.Clone(d.Distortions), func(source string) bool { return strings.HasPrefix(source, inConditions) })
	if d.fromFiles, err = drift.Read(files...); err != nil || len(d.Stored) > 0 {
		return err
	}
	// Mistakes in the options are refused before any timeframe.
	_, err = d.merge(nil, nil)
	return err
}

func (d *driftMapper) Process(ctx context.Context, tf *dpl.Timeframe) error {
	var stored []drift.Distortion
	for i := range d.Stored {
		object, _ := d.Stored[i].Get(tf)
		if object == nil {
			return errors.New("a condition of --distortions has no source: give --ccdb, or --ccdb-remap for its path")
		}
		maps, err := drift.Parse(object.File)
		if err != nil {
			return err
		}
		stored = append(stored, maps...)
	}
	measured, _ := d.VDrift.Get(tf)
	table, err := d.merge(measured, stored)
	if err != nil {
		return err
	}
	tf.Note("tracking used " + table.Calibration)
	return d.Map.Put(ctx, tf, table)
}

// merge makes the table of the options and of the conditions, which may be nil.
func (d *driftMapper) merge(measured *calib.VDrift, stored []drift.Distortion) (*tpcdata.DriftMap, error) {
	uniform, source := geometry.NominalDrift(), drift.NominalSource
	var offset float32
	switch {
	case d.Velocity != nil:
		uniform.Velocity, source = *d.Velocity*calib.MicrosecondsPerBin, "a drift velocity from the options"
	case measured != nil:
		uniform.Velocity, offset, source = measured.Velocity*calib.MicrosecondsPerBin, measured.TimeOffset, "the drift velocity of "+calib.VDriftPath
	}
	if d.TimeOffset != nil {
		offset, source = *d.TimeOffset, source+", a time offset from the options"
	}
	uniform.Delay += float32(offset / calib.MicrosecondsPerBin)

	maps := slices.Concat(d.fromFiles, stored)
	for name, scale := range d.scales {
		i := slices.IndexFunc(maps, func(m drift.Distortion) bool { return m.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("option scale: no distortion map is named %q", name)
		}
		maps[i].Scale = scale
	}
	return drift.Merge(uniform, source, maps)
}
