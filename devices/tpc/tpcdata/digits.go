package tpcdata

// Digits has a row per decoded sample, sorted by sector, pad row, time bin and pad.
// The charge is as read out, before any gain correction.
type Digits struct {
	Sector []uint8  `arrow:"sector"`
	Row    []uint8  `arrow:"row"`
	Pad    []uint8  `arrow:"pad"`
	Time   []uint32 `arrow:"time" unit:"time bin"`
	Charge []uint16 `arrow:"charge" unit:"ADC" scale:"0.25"`
}

// Len returns the number of digits.
func (d *Digits) Len() int { return len(d.Time) }
