package tpcdata

// QC has histograms of all the clusters that a run's quality control has seen so far.
// Its main table is the occupancy, with a row per pad row at 152 x sector + row.
type QC struct {
	Sector   []uint8  `arrow:"sector"`
	Row      []uint8  `arrow:"row"`
	Clusters []uint64 `arrow:"clusters"`

	QMax ChargeHistogram `arrow:"q_max"`
	QTot ChargeHistogram `arrow:"q_tot"`

	// Timeframes is how many were sampled.
	Timeframes uint64 `arrow:"timeframes"`
	// Tally is the same in successive histograms of one process, and differs after a restart.
	// It is 0 in merged ones.
	Tally uint64 `arrow:"tally"`
}

// ChargeHistogram has a row per bin. The last bin takes all higher charges too.
type ChargeHistogram struct {
	LowerEdge []uint16 `arrow:"lower_edge" unit:"ADC"`
	Clusters  []uint64 `arrow:"clusters"`
}
