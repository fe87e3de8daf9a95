package payload_test

import (
	"fmt"
	"log"

	"github.com/driftline-dpl/driftline/ccdb/payload"
)

func Example() {
	class := payload.Describe("Pedestals", 1, 0x12345678, payload.Number("mRun", "int"), payload.Vector("mMean", "float"))
	body, err := payload.Write("Pedestals", &payload.Object{Members: map[string]any{"mRun": int32(7), "mMean": []float32{70, 71.5}}}, class)
	if err != nil {
		log.Fatal(err)
	}

	var pedestals struct {
		Run  int       `root:"mRun"`
		Mean []float32 `root:"mMean"`
	}
	err = payload.Read(body, "Pedestals", payload.SmallBytes, &pedestals)
	fmt.Println(pedestals, err)
	// Output: {7 [70 71.5]} <nil>
}
