// The steps of pipeline.go, for a tile in local memory. Its lines are its time bins, margins
// included. Two empty cells lie before each line, so that no 5 x 5 square reaches another one.

// As on the CPU, a cell is 0 without a sample and otherwise 2 x charge + 1.
constexpr u32 CANDIDATE_MARK = 1 << 15, OUTER_VOTE = 1, INNER_VOTE = 16;
DEVICE u32 cell_of(i32 charge) { return 2 * charge + 1; }
DEVICE i32 charge_of(u32 cell) { return (cell & ~CANDIDATE_MARK) >> 1; }
DEVICE i32 sign_of(i32 offset) { return offset < 0 ? -1 : offset > 0; }

// A Ranking is a set of cells that can tell each member's number in the order of time and pad.
struct Ranking {
	static constexpr u32 WORDS = CELLS / 32, WORDS_PER_THREAD = (WORDS + BLOCK - 1) / BLOCK;
	u32 bits[WORDS];
	u16 before[WORDS];

	DEVICE void clear() {
		for (u32 i = thread_id(); i < WORDS; i += BLOCK) bits[i] = 0;
	}
	DEVICE void add(u32 at) { atomic_or(&bits[at / 32], 1u << at % 32); }
	DEVICE bool has(u32 at) const { return bits[at / 32] >> at % 32 & 1; }

	// count needs the whole block. A barrier must lie between it and rank.
	DEVICE u32 count() {
		u32 first = thread_id() * WORDS_PER_THREAD, end = least(first + WORDS_PER_THREAD, u32(WORDS)), own = 0, total;
		for (u32 i = first; i < end; i++) own += popcount(bits[i]);
		u32 sum = block_scan<BLOCK>(own, total);
		for (u32 i = first; i < end; i++) {
			before[i] = sum;
			sum += popcount(bits[i]);
		}
		return total;
	}
	DEVICE u32 rank(u32 at) const { return before[at / 32] + popcount(bits[at / 32] & ((1u << at % 32) - 1)); }
};

struct Plane {
	union {
		u16 cells[CELLS];
		u32 cellPairs[CELLS / 2];
		u32x4 cellVectors[CELLS / 8];
	};
	union {
		u8 votes[CELLS];
		u32 voteWords[CELLS / 4];
		u32x4 voteVectors[CELLS / 16];
	};
	u32 reciprocals[INNER_VOTE]; // divide any charge exactly by a number of peaks, in units of 2^-17
	bool noisy[ROW_PADS + 2];    // from pad -1 on

	DEVICE void clear() {
		for (u32 i = thread_id(); i < CELLS / 8; i += BLOCK) cellVectors[i] = {};
		for (u32 i = thread_id(); i < CELLS / 16; i += BLOCK) voteVectors[i] = {};
		if (thread_id() < INNER_VOTE) reciprocals[thread_id()] = ((1 << 17) - 1) / greatest(thread_id(), 1u) + 1;
	}

	// fill returns false if the cell has a sample already.
	DEVICE bool fill(u32 at, u32 cell) { return (atomic_or(&cellPairs[at / 2], cell << at % 2 * 16) >> at % 2 * 16 & 1) == 0; }

	DEVICE bool is_noisy(i32 pad) const { return SETTING(NOISY_PADS, true) && noisy[pad + 1]; }

	// A tie goes to the higher pad, then to the later bin.
	DEVICE bool is_candidate(i32 at, i32 stride, i32 threshold) const {
		const u16 *line = cells + at, *before = line - stride, *after = line + stride;
		u16 notBelow = greatest(greatest(before[-1], line[-1]), greatest(after[-1], before[0]));
		u16 above = greatest(greatest(before[1], line[1]), greatest(after[1], after[0]));
		return (line[0] >= notBelow) & (line[0] > above) & (line[0] > cell_of(threshold));
	}

	// is_peak reports whether a valley separates a candidate from each higher one nearby.
	DEVICE bool is_peak(i32 at, i32 stride, const cuts &c) const {
		u32 own = cells[at];
		i32 highestValley = cuts_highestValley(&c, charge_of(own));
		auto valley = [&](i32 dp, i32 dt) { return charge_of(cells[at + dt * stride + dp]) <= highestValley; };
		bool peak = true;
		UNROLL for (i32 dt = -3; dt <= 3; dt++) {
			UNROLL for (i32 dp = -2; dp <= 2; dp++) {
				if (dp * dp <= 1 && dt * dt <= 1) continue; // candidates never touch
				bool separated = valley(sign_of(dp), sign_of(dt));
				if (dt * dt == 9) separated |= valley(sign_of(dp), 2 * sign_of(dt));
				peak &= separated | (cells[at + dt * stride + dp] <= own);
			}
		}
		return peak;
	}

	// vote lets a peak claim its inner cells, and ask for the outer cells that it reaches over a bridge.
	DEVICE void vote(i32 at, i32 pad, i32 stride, i32 gate) {
		u64 lines[5] = {}; // of five votes each
		UNROLL for (i32 dt = -2; dt <= 2; dt++) {
			UNROLL for (i32 dp = -2; dp <= 2; dp++) {
				bool quiet = !is_noisy(pad + sign_of(dp)), bridge = quiet & (charge_of(cells[at + sign_of(dt) * stride + sign_of(dp)]) > gate);
				lines[dt + 2] |= u64(dp / 2 == 0 && dt / 2 == 0 ? INNER_VOTE : bridge * OUTER_VOTE) << 8 * (dp + 2);
			}
		}
		UNROLL for (i32 dt = -2; dt <= 2; dt++) {
			u32 first = at + dt * stride - 2;
			u64 shifted = lines[dt + 2] << first % 4 * 8;
			atomic_add(&voteWords[first / 4], u32(shifted));
			atomic_add(&voteWords[first / 4 + 1], u32(shifted >> 32));
		}
	}

	DEVICE moments sum(i32 at, i32 stride, i32 gate) const {
		moments m = {};
		auto add = [&](i32 dp, i32 dt, u32 cell, u32 peaks) {
			i32 share = charge_of(cell) * reciprocals[peaks] >> 17, shared = cell & (peaks > 1);
			m.charge += share;
			m.pad += share * dp;
			m.time += share * dt;
			m.padPad += share * (dp * dp);
			m.timeTime += share * (dt * dt);
			m.sharedPad += dp != 0 ? shared : 0;
			m.sharedTime += dt != 0 ? shared : 0;
			return share;
		};
		bool open[3][3];
		UNROLL for (i32 dt = -1; dt <= 1; dt++) {
			UNROLL for (i32 dp = -1; dp <= 1; dp++) {
				i32 member = at + dt * stride + dp;
				open[dt + 1][dp + 1] = add(dp, dt, cells[member], votes[member] / INNER_VOTE) > gate;
			}
		}
		UNROLL for (i32 dt = -2; dt <= 2; dt++) {
			UNROLL for (i32 dp = -2; dp <= 2; dp++) {
				if (dp / 2 == 0 && dt / 2 == 0) continue;
				u32 cell = cells[at + dt * stride + dp], asked = votes[at + dt * stride + dp];
				add(dp, dt, (open[sign_of(dt) + 1][sign_of(dp) + 1] & (asked < INNER_VOTE)) ? cell : 0, asked % INNER_VOTE);
			}
		}
		return m;
	}
};

KERNEL(find_clusters, BLOCK, Piece, a) {
	SHARED Plane plane;
	SHARED Ranking peaks;
	SHARED u16 candidates[CELLS / 4]; // line << 8 | pad
	SHARED struct { u32 repeated, digits, candidates, firstRecord, rejected; } shared;

	u32 stretchIndex = block_id() / REGION_ROWS, inRegion = block_id() % REGION_ROWS;
	gpuStretch stretch = a.stretches[stretchIndex];
	Reach reach = a.reaches[stretchIndex];
	if (!reach.has_row(inRegion)) return;
	u32 rowIndex = stretch.firstRow + inRegion;
	gpuRow row = a.rows[rowIndex];
	Tile &tile = a.tiles[gpuRow_tile(&row, stretchIndex)];
	const cuts c = cuts_of(a);
	i32 stride = row.pads + 2, firstBin = stretch.start - MARGIN, endBin = stretch.end + MARGIN;
	u32 lines = endBin - firstBin;
	auto cell_at = [&](u32 line, u32 pad) { return line * stride + 2 + pad; };
	auto inside = [&](u32 line, u32 margin) { return line - margin < lines - 2 * margin; };

	plane.clear();
	peaks.clear();
	if (thread_id() == 0) shared = {};
	if (SETTING(NOISY_PADS, true)) {
		for (u32 i = thread_id(); i < u32(stride); i += BLOCK)
			plane.noisy[i] = i - 1 < row.pads && a.noisyBefore[rowIndex * ROW_PADS + i - 1] >= u32(NEVER - stretch.start);
	}
	barrier();

	u32 digits = 0;
	for_each_sample(a, reach, inRegion, firstBin, endBin, [&](u32 line, u32 pad, u32 amplitude) {
		if (!plane.fill(cell_at(line, pad), cell_of(charge_at(a, row, pad, amplitude)))) atomic_or(&shared.repeated, 1u);
		digits += inside(line, MARGIN);
	});
	if (a.wantsDigits && digits > 0) atomic_add(&shared.digits, digits);
	barrier();
	if (shared.repeated) {
		if (thread_id() == 0) report_fault(a, row.cru);
		return;
	}
	if (thread_id() == 0) {
		tile.sector = row.sector;
		tile.row = row.row;
		tile.counts.digits = shared.digits;
		if (shared.digits > 0) atomic_add(&a.rowCounts[rowIndex].digits, shared.digits);
	}

	// Samples are several times fewer than cells, and still in the cache.
	for_each_sample(a, reach, inRegion, firstBin + 1, endBin - 1, [&](u32 line, u32 pad, u32) {
		if (plane.is_candidate(cell_at(line + 1, pad), stride, c.peak) && !plane.is_noisy(pad))
			candidates[atomic_add(&shared.candidates, 1u)] = (line + 1) << 8 | pad;
	});
	barrier();
	u32 count = shared.candidates;
	if (count == 0) return;

	for (u32 i = thread_id(); i < count; i += BLOCK) plane.cells[cell_at(candidates[i] >> 8, candidates[i] & 0xFF)] |= CANDIDATE_MARK;
	barrier();

	for (u32 i = thread_id(); i < count; i += BLOCK) {
		u32 line = candidates[i] >> 8, pad = candidates[i] & 0xFF, at = cell_at(line, pad);
		if (!inside(line, MARGIN / 2) || !plane.is_peak(at, stride, c)) continue;
		plane.vote(at, pad, stride, c.gate);
		if (inside(line, MARGIN)) peaks.add(at);
	}
	barrier();

	u32 records = peaks.count();
	if (records == 0) return;
	if (thread_id() == 0) shared.firstRecord = atomic_add(&a.status->records, records);
	barrier();

	for (u32 i = thread_id(); i < count; i += BLOCK) {
		u32 line = candidates[i] >> 8, pad = candidates[i] & 0xFF, at = cell_at(line, pad);
		if (!peaks.has(at)) continue;
		record found = measure(plane.sum(at, stride, c.gate), placeOf(0, pad, row.pads), firstBin + line, charge_of(plane.cells[at]), &c);
		a.records[shared.firstRecord + peaks.rank(at)] = found;
		if (found.charges == 0) atomic_add(&shared.rejected, 1u);
	}
	barrier();

	if (thread_id() == 0) {
		tile.firstRecord = shared.firstRecord;
		tile.records = records;
		tile.counts.clusters = records - shared.rejected;
		atomic_add(&a.rowCounts[rowIndex].clusters, records - shared.rejected);
	}
}
