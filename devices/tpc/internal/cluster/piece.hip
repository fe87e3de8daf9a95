// The data of a piece: some whole regions of a timeframe. The host describes it in the tables of
// gpu_tables.go, and the kernels then run in this order:
//
//   walk_pages       a thread per page      checks the page, and cuts it into segments
//   sort_samples     a block per page       unpacks the segments into a list of samples for each row
//   find_noisy_pads  a block per row        judges the pads
//   find_clusters    a block per tile       does the rest of the algorithm in local memory
//   place_tiles      a block per row        gives each tile its place in the output
//   gather_clusters  a wave per tile        writes the columns
//   gather_digits    a block per tile       does the same for the samples
//
// A tile is one row over a stretch of time. There is no charge map in global memory, so work and
// traffic follow the samples. Only walk_pages follows lengths that come from the pages. Whatever it
// passes on is sound, and a page that it refuses has no samples.

using namespace cluster;

constexpr u32 CRUS = 360, REGION_ROWS = 18, ROW_PADS = 138, LINKS = 20, CHANNELS = 80;
// A sample can change a cluster this many time bins away.
constexpr i32 MARGIN = 8;
// A tile has at most CELLS cells, and the narrowest row 66 pads.
constexpr u32 MOST_LINES = 256;
static_assert(CELLS / 68 <= MOST_LINES && CELLS % 32 == 0, "unsupported size of a tile");
constexpr i32 NEVER = 0x7FFFFFFF;

enum Format : u32 { ROWS_10_BITS = 1, ROWS_12_BITS, LINK_BASED, DENSE };

// A Segment is up to 80 channels of one time bin, whose values are packed together: a link, or
// some pads of a row.
struct alignas(16) Segment {
	u32 channels[2];
	u16 lastChannels;
	u16 origin;  // channel 0, in the region's wiring table or as row << 8 | pad
	u32 binAndBit; // the time bin after the page's base in 10 bits, then where the values start in the page
};

// A Sample has its amplitude in 12 bits, its pad in 8, and then its time bin after the page's base.
typedef u32 Sample;

// Lists describes the samples of a page.
struct Lists {
	i32 baseBin, firstBin, lastBin;
	u32 segments;
	u32 firstStretch; // that needs the page
	u32 rowStarts[REGION_ROWS + 1];
};

// A Reach has, for each endpoint, the pages with samples in a stretch or its margins. The first is
// inverted, so that both ends are maxima and all zeros means none.
struct Reach {
	u32 notFirst[2], end[2];
	u32 rows; // a bit for each that has a sample in the stretch itself

	DEVICE bool has_row(u32 row) const { return rows >> row & 1; }
};

struct Counts {
	u32 clusters, digits;
};

struct Tile {
	u32 firstRecord, records; // one for each candidate, in order; it has no charges unless it is a cluster
	Counts counts, first;
	u32 sector, row;
};

struct Status {
	Counts counts;
	u32 records;
	u32 faulty[CRUS];
};

// The host's sizes, in gpu_memory.go.
static_assert(sizeof(Segment) == 16 && sizeof(Lists) == 96 && sizeof(Reach) == 20 && sizeof(Tile) == 32, "differs from Go");

struct Piece {
	// Lasting tables.
	const u16 *wiring; // row << 8 | pad, by region, link and channel
	const f32 *gain;   // by CRU and column; null for a gain of 1

	// From the host.
	const u8 *bytes;
	const gpuPage *pages;
	const gpuRegion *regions;
	const gpuStretch *stretches;
	const gpuRow *rows;
	const gpuSurvey *surveys;

	// Zeroed.
	Status *status;
	Reach *reaches;
	u32 *noisyBefore; // by row and pad: NEVER less the bin from which the pad is noisy
	Counts *rowCounts;
	Tile *tiles;

	Segment *segments;
	Lists *lists;
	Sample *samples;
	record *records;

	u8 *sector, *row;
	u32 *time;
	u16 *pad;
	u8 *sigmaTime, *sigmaPad;
	u16 *qMax, *qTot;
	u8 *flags;

	u8 *digitSector, *digitRow, *digitPad;
	u32 *digitTime;
	u16 *digitCharge;

	u32 pageCount, rowCount, tileCount;
	u32 format, wantsDigits;
	i32 lastBin;
	i32 saturation; // a pad that reaches this charge is not noisy; 0 if there is no such exception
	struct cuts cuts;
};

DEVICE struct cuts cuts_of(const Piece &a) {
	return {SETTING(PEAK, a.cuts.peak),
	        SETTING(GATE, a.cuts.gate),
	        SETTING(SINGLE_TIME, a.cuts.singleTime),
	        SETTING(SINGLE_PAD, a.cuts.singlePad),
	        SETTING(TOTAL, a.cuts.total),
	        SETTING(MIN_SPLIT, a.cuts.minSplit),
	        SETTING(VALLEY, a.cuts.valley),
	        SETTING(VALLEY_FACTOR, a.cuts.valleyFactor),
	        SETTING(SHIFT, a.cuts.shift)};
}

// for_each_index shares the numbers below a constant among the block's threads, without a loop.
template <u32 count, class Visit> DEVICE void for_each_index(Visit visit) {
	UNROLL for (u32 first = 0; first < count; first += BLOCK) {
		if (first + BLOCK <= count || first + thread_id() < count) visit(first + thread_id());
	}
}

DEVICE void report_fault(const Piece &a, u32 cru) { atomic_or(&a.status->faulty[cru], 1u); }
