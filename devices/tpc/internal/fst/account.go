package fst

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/driftline-dpl/driftline/internal/ledger"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// account is what the table of timeframes says of a run, by counter.
type account struct {
	// admitted counts the timeframes that may be in a file, and safe those that must be.
	admitted, safe map[uint32]int
}

// checkAccount requires a row for each admitted timeframe of the input, with the status that its data and the
// fault call for. It returns the number of timeframes without such a row, and the first fault.
func checkAccount(rows []ledger.Row, input []uint32, counted supervisor.Timeframes, mayFail bool) (a account, lost int, err error) {
	if len(rows) != counted.Admitted || len(rows) > len(input) {
		return a, max(1, counted.Admitted-len(rows)), fmt.Errorf("%d timeframes were admitted of %d on offer, and the table of timeframes has %d", counted.Admitted, len(input), len(rows))
	}
	a = account{map[uint32]int{}, map[uint32]int{}}
	for _, counter := range input[:len(rows)] { // a farm's table is not in their order
		a.admitted[counter]++
	}
	tabled := supervisor.Timeframes{Admitted: len(rows)}
	for i, row := range rows {
		due, count := "completed", &tabled.Completed
		if row.Counter == damagedCounter {
			due, count = "damaged", &tabled.Damaged
		}
		if row.Status == "failed" && mayFail {
			due, count = "failed", &tabled.Failed
		} else {
			a.safe[row.Counter]++
		}
		*count++
		var fault error
		switch {
		case int(row.Number) != i+1:
			fault = fmt.Errorf("row %d of the table of timeframes has the number %d", i+1, row.Number)
		case row.Status != due:
			fault = fmt.Errorf("timeframe %d is %s, not %s: %s", row.Number, row.Status, due, row.Cause)
		case due != "completed" && row.Cause == "":
			fault = fmt.Errorf("timeframe %d is %s without a cause", row.Number, row.Status)
		case a.safe[row.Counter] > a.admitted[row.Counter]:
			fault = fmt.Errorf("timeframe %d has the counter %d, of which the input had only %d", row.Number, row.Counter, a.admitted[row.Counter])
		}
		if fault != nil {
			lost, err = lost+1, cmp.Or(err, fault)
		}
	}
	if err == nil && tabled != counted {
		return a, 1, fmt.Errorf("the workflow counts %+v, and its table of timeframes %+v", counted, tabled)
	}
	return a, lost, err
}

// checkStored requires each safe timeframe in the files once. Up to repeats more may be there, from a node that died.
func (a account) checkStored(entries map[uint32]int, repeats int) (lost int, err error) {
	for counter, n := range a.safe {
		if missing := n - entries[counter]; missing > 0 {
			lost, err = lost+missing, errors.Join(err, fmt.Errorf("%d timeframes with counter %d count as stored, and the CTFs have %d", n, counter, entries[counter]))
		}
	}
	for counter, n := range entries {
		if repeats -= max(0, n-a.admitted[counter]); repeats < 0 {
			return lost, errors.Join(err, fmt.Errorf("the CTFs have %d timeframes with counter %d, more than were admitted", n, counter))
		}
	}
	return lost, err
}
