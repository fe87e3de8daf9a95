package tpc

import (
	"errors"
	"fmt"
	"os"

	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/dpl/app"
	"github.com/driftline-dpl/driftline/outfile"
)

var padMapCommand = app.Command{Name: "pad-map", Help: "Make a condition of the TPC's four wiring tables.", Flags: new(padMapFlags)}

type padMapFlags struct {
	Dir  string `arg:"" help:"The folder with the tables."`
	File string `arg:"" help:"The ROOT file to write. It must not exist."`
}

func (f *padMapFlags) Run() error {
	wiring, err := geometry.ReadWiring(f.Dir)
	if err != nil {
		return app.WithStatus(app.StatusUsage, err)
	}
	object, err := (&calib.PadMap{Channel: wiring.Channels()}).MarshalBinary()
	if err != nil {
		return err
	}
	file, err := outfile.Create(f.File)
	if err != nil {
		return app.WithStatus(app.StatusUsage, err)
	}
	if _, err := file.Write(object); err != nil {
		return errors.Join(err, file.Discard())
	}
	if err := file.Commit(); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	fmt.Printf("Store %s under the path %s.\n", f.File, calib.PadMapPath)
	return nil
}
