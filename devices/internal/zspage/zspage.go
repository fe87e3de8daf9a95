// Package zspage gives the layout of the TPC's pages to all that read or write them.
package zspage

// Sizes in bytes.
const (
	Size              = 8192 // of a full page
	RDHSize           = 64   // of the raw data header that starts a page
	DescriptorSize    = 16   // in the link-based formats
	RowDescriptorSize = 8    // in the row-based formats
	TriggerWordSize   = 16
)

// The ZS formats.
const (
	FormatRows10 = 1
	FormatRows12 = 2
	FormatLinks  = 3
	FormatDense  = 4
)

// Kinds of page, which are the low six bits of a FEE id.
const (
	KindRows  = 15
	KindLinks = 21
	KindDense = 22
)

// Values of the RDH's detector field.
const (
	DetectorFieldZS  = 2
	DetectorFieldIDC = 3
	DetectorFieldSAC = 4
)

// The last byte of a descriptor, and of a link's header in format 3.
const (
	DescriptorMagic = 0xFD
	LinkMagic       = 0xFC
)

// Descriptor flags of format 4.
const (
	FlagTrigger   = 1
	FlagLongSpan  = 2
	FlagContinues = 4
)

// KindOf returns the kind of the pages of a format.
func KindOf(format int) int {
	return [...]int{FormatRows10: KindRows, FormatRows12: KindRows, FormatLinks: KindLinks, FormatDense: KindDense}[format]
}
