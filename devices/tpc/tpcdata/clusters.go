// Package tpcdata holds the tables that TPC devices exchange.
package tpcdata

// Clusters has a row per cluster, grouped by sector and then by pad row.
// A packed value times its column's scale gives the value in the column's unit.
type Clusters struct {
	Sector    []uint8  `arrow:"sector"`
	Row       []uint8  `arrow:"row"`
	Time      []uint32 `arrow:"time" unit:"time bin" scale:"0.015625"`
	Pad       []uint16 `arrow:"pad" unit:"pad" scale:"0.015625"`
	SigmaTime []uint8  `arrow:"sigma_time" unit:"time bin" scale:"0.03125"`
	SigmaPad  []uint8  `arrow:"sigma_pad" unit:"pad" scale:"0.03125"`
	QMax      []uint16 `arrow:"q_max" unit:"ADC"`
	QTot      []uint16 `arrow:"q_tot" unit:"ADC"`
	Flags     []uint8  `arrow:"flags"`
}

// Bits of [Clusters.Flags].
const (
	FlagSplitPad  = 1 << iota // shares charge with a neighbour along the pads
	FlagSplitTime             // shares charge with a neighbour in time
	FlagEdge                  // peaks within two pads of the row's end
	FlagSingle                // is one pad or one time bin wide
)

// Len returns the number of clusters.
func (c *Clusters) Len() int { return len(c.Time) }
