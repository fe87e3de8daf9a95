package supervisor

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"
)

func TestASuspendedParentStillHearsOfTheGoodEnd(t *testing.T) {
	parent, socket, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	_ = socket.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_, _ = socket.Write(make([]byte, 1<<20)) // snapshots that were not read
	go func() {
		_ = TellConcluded(socket)
		_ = socket.Close()
	}()
	time.Sleep(1500 * time.Millisecond)
	if heard, _ := io.ReadAll(parent); !strings.Contains(string(heard), `"Concluded":true`) {
		t.Error("the parent would take the end for a crash")
	}
}
