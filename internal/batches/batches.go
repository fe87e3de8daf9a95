// Package batches reads Arrow IPC files whose columns the caller knows, such as those that it has just had written.
package batches

import (
	"fmt"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// Columns returns the column of that name, which is valid during the visit.
type Columns func(name string) arrow.Array

// Each visits the record batches of the files that have any rows.
func Each(paths []string, visit func(Columns)) error {
	for _, path := range paths {
		if err := each(path, visit); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

func each(path string, visit func(Columns)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	reader, err := ipc.NewFileReader(file)
	if err != nil {
		return err
	}
	for i := range reader.NumRecords() {
		batch, err := reader.RecordBatch(i)
		if err != nil {
			return err
		}
		if batch.NumRows() > 0 {
			visit(func(name string) arrow.Array { return batch.Column(batch.Schema().FieldIndices(name)[0]) })
		}
	}
	return reader.Close()
}
