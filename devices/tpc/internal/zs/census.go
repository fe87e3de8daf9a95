package zs

import "github.com/driftline-dpl/driftline/devices/internal/zspage"

// A Census counts a timeframe's pages by their headers, without decoding them.
type Census struct {
	// Pages has the number of ZS pages with data, by format.
	Pages   [zspage.FormatDense + 1]int64
	Samples int64
	// EndBin is the latest time bin that a ZS page reaches.
	EndBin int
	zspage.Foreign
	// Faulty counts the pages that a decoder skips for their headers alone.
	Faulty int64
}

// Add counts the pages of a payload.
func (c *Census) Add(payload []byte, window Window) {
	c.Foreign.Add(payload)
	for at := 0; at < len(payload); at += zspage.Stride(payload[at:]) {
		switch p, hasData := readPage(payload[at:], 0, window); {
		case p.fault != nil:
			c.Faulty++
		case hasData:
			c.Pages[p.format]++
			c.Samples, c.EndBin = c.Samples+int64(p.samples), max(c.EndBin, p.endBin())
		}
	}
}
