// Package calibration has the device that uploads calibration objects, the port type that takes them
// there, and the command "ccdb".
package calibration

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/app"
)

// Module adds ccdb-populator and the command "ccdb" to a program.
var Module = app.Module{
	Devices:  []dpl.Definition{populatorDevice()},
	Commands: []app.Command{{Name: "ccdb", Help: "Serve, store, fetch or list calibration objects.", Flags: new(commands)}},
}

// Objects is the type of an output for ccdb-populator, whose tag is data:"CLP/NAME,summary".
// [Publish] fills it with a row for each object.
type Objects struct {
	// Description is a [ccdb.Object] in JSON.
	Description dpl.List[uint8] `arrow:"description,list"`
	Body        dpl.List[uint8] `arrow:"body,list"`
}

// Object is a calibration result.
type Object struct {
	Path string
	// Class is the C++ class by which O2 reads the body.
	Class string
	Run   uint32
	// It is valid from From up to, but not including, Until, in ms since 1970.
	From, Until int64
	Metadata    map[string]string
	Body        []byte
}

// Publish makes the output of these objects, if there are any. A call of a device publishes once for each output.
func Publish(ctx context.Context, tf *dpl.Timeframe, output *dpl.Output[Objects], objects ...Object) error {
	if len(objects) == 0 {
		return nil
	}
	table, err := tableOf(objects...)
	if err != nil {
		return err
	}
	return output.Put(ctx, tf, table)
}

func tableOf(objects ...Object) (*Objects, error) {
	table := &Objects{}
	table.Description.Offsets, table.Body.Offsets = []int64{0}, []int64{0}
	for _, object := range objects {
		described := ccdb.Object{
			Path: object.Path, From: object.From, Until: object.Until, FileName: fmt.Sprintf("%.200s_%d.root", cmp.Or(object.Class, "object"), object.From),
			Metadata: map[string]string{ccdb.KeyType: object.Class, ccdb.KeyRun: strconv.FormatUint(uint64(object.Run), 10)},
		}
		maps.Copy(described.Metadata, object.Metadata)
		description, err := json.Marshal(described)
		if err := errors.Join(err, described.Check()); err != nil {
			return nil, err
		}
		appendRow(&table.Description, description)
		appendRow(&table.Body, object.Body)
	}
	return table, nil
}

func appendRow(list *dpl.List[uint8], row []byte) {
	list.Values = append(list.Values, row...)
	list.Offsets = append(list.Offsets, int64(len(list.Values)))
}
