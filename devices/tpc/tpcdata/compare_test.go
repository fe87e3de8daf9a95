package tpcdata

import (
	"fmt"
	"strings"
	"testing"
)

func TestDifferenceNamesTheFirstRow(t *testing.T) {
	digits := func(n int) *Digits {
		return &Digits{make([]uint8, n), make([]uint8, n), make([]uint8, n), make([]uint32, n), make([]uint16, n)}
	}
	changed := digits(3)
	changed.Pad[2], changed.Charge[1] = 4, 256
	for want, err := range map[string]error{
		"digit 1 is {sector 0, row 0, pad 0, time 0, charge 256}, but should be {": Difference(changed, digits(3)),
		"digit 2 is absent":                        Difference(digits(2), digits(3)),
		"be absent (there are 1, and should be 0)": Difference(digits(1), new(Digits)),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	Clear(changed)
	if err := Difference(changed, digits(3)); err != nil {
		t.Errorf("after Clear: %v", err)
	}
}
