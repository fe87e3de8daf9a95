package flat

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

type points struct {
	ID []uint8   `arrow:"id"`
	X  []float32 `arrow:"x" unit:"cm"`
}

func TestTimeframesComeBackApart(t *testing.T) {
	small, large := points{[]uint8{1}, []float32{0.5}}, points{}
	for i := range batchRows + 3 {
		large.ID, large.X = append(large.ID, uint8(i)), append(large.X, float32(i))
	}
	var file bytes.Buffer
	w, err := NewWriter[points](&file, nil)
	path := filepath.Join(t.TempDir(), "points.arrow")
	if err := errors.Join(err, w.Write(1, &large), w.Write(2, &small), w.Write(3, &points{}), w.Close(), os.WriteFile(path, file.Bytes(), 0o666)); err != nil {
		t.Fatal(err)
	}
	for i, want := range []points{large, small, {}} {
		var got points
		if err := Read(path, uint32(i+1), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("timeframe %d has %d rows instead of %d, or others (%v)", i+1, len(got.ID), len(want.ID), err)
		}
	}
	var other struct {
		ID []uint16 `arrow:"id"`
	}
	if err := Read(path, 1, &other); err == nil || !strings.Contains(err.Error(), "columns are not those") {
		t.Errorf("a wrong type gives %v", err)
	}
}
