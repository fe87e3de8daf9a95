package geometry

// Readout numbering. One CRU reads each region, through two halves (endpoints). In link-based
// data each front-end card (FEC) that serves the region is a link.
const (
	CRUs               = Sectors * Regions
	Halves             = 2
	EndpointsPerSector = Regions * Halves
	MaxLinks           = 20 // in a region
	StreamChannels     = 80 // in a link

	cards           = 91 // in a sector
	channelsPerCard = 2 * StreamChannels
	channelsPerChip = 32
)

// firstCard delimits the cards of the five partitions. Each partition is two regions.
var firstCard = [...]int{0, 15, 33, 51, 71, cards}

// CRU returns the number of the unit that reads a region of a sector.
func CRU(sector, region int) int { return Regions*sector + region }

// SplitCRU is the inverse of [CRU].
func SplitCRU(cru int) (sector, region int) { return cru / Regions, cru % Regions }

// Links returns the number of links of a region, both halves together.
func Links(region int) int { return firstCard[region/2+1] - firstCard[region/2] }

// HalfLinks returns the first link of a half in link-based data, and the link after its last.
func HalfLinks(region, half int) (first, end int) {
	links := Links(region)
	if half == 0 {
		return 0, (links + 1) / 2
	}
	return (links + 1) / 2, links
}

// HalfRows returns the first row of a half in row-based data, and the row after its last.
func HalfRows(region, half int) (first, end int) {
	first, end = RegionRows(region)
	middle := (first + end) / 2
	if half == 0 {
		return first, middle
	}
	return middle, end
}

// cardChannel returns the card in the sector, and the channel on it, behind a stream channel.
func cardChannel(region, link, stream int) (card, channel int) {
	bases := [2][5]int{{0, 16, 32, 48, 64}, {96, 112, 128, 144, 80}}
	return firstCard[region/2] + link, bases[region%2][stream%10/2] + stream%2 + 2*(stream/10)
}
