// What all kernels of the track-model decoder share. gpu.go says how they work together.

constexpr u32 SECTORS = 36, ROWS = 152, PAD_ROWS = SECTORS * ROWS;
constexpr u32 WINDOW = 256; // tracks, as in batch.go
constexpr u32 SECTOR_SHIFT = 8, NEW_LEG = 64 << SECTOR_SHIFT, TIME_MASK = (1 << 24) - 1; // as in model.go
constexpr u32 LOST_TIME = ~0u;

struct Shapes {
	u16 *qTot, *qMax;
	u8 *flags, *sigmaPad, *sigmaTime;
};

struct Positions {
	u16 *pad;
	u32 *time;
};

// Census is what the host learns from the kernels.
struct Census {
	u32 attachedStarts[PAD_ROWS + 1];
	u32 corrupt, lost;
};

struct Decoding {
	const compress::model *model;
	Census *census;

	// For each track.
	u32 *order;        // by sector; walk_tracks sorts each window by length
	const u32 *starts; // among the attached clusters, and then their number
	const u8 *qPt, *firstRow, *firstSector;
	Positions first;
	u16 *followed;

	// For each attached cluster but the first of a track.
	const u8 *rowSteps, *sectorSteps;
	u16 *places;
	Positions later; // residuals, until follow_tracks has run

	Shapes attached;
	u32 *counts;    // of each window in each pad row; then those of all earlier windows
	u32x4 *records; // the attached clusters, in the order of the output

	const u32 *unattachedStarts;
	Positions steps;
	Shapes unattached;

	Positions positions;
	Shapes shapes;

	u32 tracks, differences, firstPadRow, shifts;
	f32 timeShift, lastBin;
};

DEVICE u32 first_place(const Decoding &d, u32 track) { return d.firstSector[track] << SECTOR_SHIFT | d.firstRow[track]; }

DEVICE u32 pad_row_of(u32 place) { return (place % NEW_LEG >> SECTOR_SHIFT) * ROWS + place % (1 << SECTOR_SHIFT); }

// A record is a cluster that is moved in one access.
DEVICE u32x4 record_of(u32 pad, u32 time, const Shapes &s, u32 i) {
	return {time, pad | u32(s.sigmaPad[i]) << 16 | u32(s.sigmaTime[i]) << 24, s.qTot[i] | u32(s.qMax[i]) << 16, s.flags[i]};
}

DEVICE void write_record(const Decoding &d, u32 i, u32x4 record) {
	bool shifts = SETTING(SHIFTS, d.shifts) && record.x != LOST_TIME;
	d.positions.time[i] = shifts ? compress::shiftTime(record.x, SETTING(TIME_SHIFT, d.timeShift), d.lastBin) : record.x;
	d.positions.pad[i] = record.y;
	d.shapes.sigmaPad[i] = record.y >> 16;
	d.shapes.sigmaTime[i] = record.y >> 24;
	d.shapes.qTot[i] = record.z;
	d.shapes.qMax[i] = record.z >> 16;
	d.shapes.flags[i] = record.w;
}
