// The steps of pipeline.go, for a tile in local memory. gpuRow says how its cells are laid out.

// As on the CPU, a cell is 0 without a sample and otherwise 2 x charge + 1.
constexpr u32 CANDIDATE_MARK = 1 << 15, OUTER_VOTE = 1, INNER_VOTE = 16;
DEVICE u32 cell_of(i32 charge) { return 2 * charge + 1; }
DEVICE i32 charge_of(u32 cell) { return (cell & ~CANDIDATE_MARK) >> 1; }
DEVICE i32 sign_of(i32 offset) { return offset < 0 ? -1 : offset > 0; }

// A Ranking is a set of cells that can tell each member's number in the order of time and pad.
struct Ranking {
	static constexpr u32 WORDS = CELLS / 32, WORDS_PER_THREAD = (WORDS + BLOCK - 1) / BLOCK;
	u32 bits[WORDS_PER_THREAD * BLOCK];
	u16 before[WORDS_PER_THREAD * BLOCK];

	DEVICE void clear() {
		for_each_index<WORDS_PER_THREAD * BLOCK>([&](u32 i) { bits[i] = 0; });
	}
	DEVICE void add(u32 at) { atomic_or(&bits[at / 32], 1u << at % 32); }

	// number calls visit(cell, rank) for each member, and returns their count. It needs the whole
	// block. A barrier must come before it, and another between it and rank.
	template <class Visit> DEVICE u32 number(Visit visit) {
		u32 first = thread_id() * WORDS_PER_THREAD, own = 0, total;
		UNROLL for (u32 i = 0; i < WORDS_PER_THREAD; i++) own += popcount(bits[first + i]);
		u32 next = block_scan<BLOCK>(own, total);
		UNROLL for (u32 i = 0; i < WORDS_PER_THREAD; i++) {
			before[first + i] = next;
			NO_UNROLL for (u32 left = bits[first + i]; left != 0; left &= left - 1) visit(32 * (first + i) + trailing_zeros(left), next++);
		}
		return total;
	}

	// rank returns the number of members before any cell.
	DEVICE u32 rank(u32 at) const { return before[at / 32] + popcount(bits[at / 32] & ((1u << at % 32) - 1)); }
};

// Around reads the neighbours of a cell. Adding the pad last lets it become a constant in the instruction.
template <class T> struct Around {
	const T *centre;
	i32 stride;

	DEVICE u32 operator()(i32 dp, i32 dt) const { return (centre + dt * stride)[dp]; }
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
	// From pad -1 on: all ones for a noisy pad. Put into a threshold, that makes it unreachable.
	u16 noisy[ROW_PADS + 2];

	DEVICE void clear() {
		for_each_index<CELLS / 8>([&](u32 i) { cellVectors[i] = {}; });
		for_each_index<CELLS / 16>([&](u32 i) { voteVectors[i] = {}; });
		for_each_index<INNER_VOTE>([&](u32 peaks) { reciprocals[peaks] = ((1 << 17) - 1) / greatest(peaks, 1u) + 1; });
	}

	// fill returns bits that are not all zero if the cell has a sample already.
	DEVICE u32 fill(u32 at, u32 cell) {
		u32 placed = cell << at % 2 * 16;
		return atomic_or(&cellPairs[at / 2], placed) & placed;
	}

	// threshold returns what a cell on a pad must exceed to have more than a charge and not be noisy.
	DEVICE u32 threshold(i32 pad, i32 charge) const { return cell_of(charge) | (SETTING(NOISY_PADS, true) ? noisy[pad + 1] : 0); }

	// A tie goes to the higher pad, then to the later bin.
	DEVICE bool is_candidate(u32 at, i32 pad, i32 stride, i32 peak) const {
		Around<u16> cell = {cells + at, stride};
		u32 notBelow = greatest(greatest(cell(-1, -1), cell(-1, 0)), greatest(cell(-1, 1), cell(0, -1)));
		u32 above = greatest(greatest(cell(1, -1), cell(1, 0)), greatest(cell(1, 1), cell(0, 1)));
		return greatest(greatest(above, threshold(pad, peak)) + 1, notBelow) <= cell(0, 0);
	}

	// is_peak reports whether a valley separates a candidate from each higher one nearby.
	DEVICE bool is_peak(u32 at, i32 stride, const cuts &c) const {
		Around<u16> cell = {cells + at, stride};
		i32 highestValley = cuts_highestValley(&c, charge_of(cell(0, 0)));
		auto valley = [&](i32 dp, i32 dt) { return charge_of(cell(dp, dt)) <= highestValley; };
		bool peak = true;
		UNROLL for (i32 dt = -3; dt <= 3; dt++) {
			UNROLL for (i32 dp = -2; dp <= 2; dp++) {
				if (dp * dp <= 1 && dt * dt <= 1) continue; // candidates never touch
				bool separated = valley(sign_of(dp), sign_of(dt));
				if (dt * dt == 9) separated |= valley(sign_of(dp), 2 * sign_of(dt));
				peak &= separated | (cell(dp, dt) <= cell(0, 0));
			}
		}
		return peak;
	}

	// vote lets a peak claim its inner cells, and ask for the outer cells that it reaches over a bridge.
	DEVICE void vote(u32 at, i32 pad, i32 stride, i32 gate) {
		Around<u16> cell = {cells + at, stride};
		u64 lines[5] = {}; // of five votes each
		UNROLL for (i32 dt = -2; dt <= 2; dt++) {
			UNROLL for (i32 dp = -2; dp <= 2; dp++) {
				bool bridge = cell(sign_of(dp), sign_of(dt)) > threshold(pad + sign_of(dp), gate);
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

	DEVICE moments sum(u32 at, i32 stride, i32 gate) const {
		Around<u16> cell = {cells + at, stride};
		Around<u8> asked = {votes + at, stride};
		// The counts of shared members ride in the high bits of the charge. On their own, clang puts them
		// off until the cluster is accepted, and keeps all 25 cells in registers for that.
		constexpr i32 PAD_COUNT = 1 << 20, TIME_COUNT = 1 << 25;
		moments m = {};
		auto add = [&](i32 dp, i32 dt, u32 member, u32 peaks) {
			i32 share = charge_of(member) * reciprocals[peaks] >> 17, shared = member & (peaks > 1);
			m.charge += share + shared * ((dp != 0 ? PAD_COUNT : 0) + (dt != 0 ? TIME_COUNT : 0));
			m.pad += share * dp;
			m.time += share * dt;
			m.padPad += share * (dp * dp);
			m.timeTime += share * (dt * dt);
			return share;
		};
		bool open[3][3];
		UNROLL for (i32 dt = -1; dt <= 1; dt++) {
			UNROLL for (i32 dp = -1; dp <= 1; dp++) open[dt + 1][dp + 1] = add(dp, dt, cell(dp, dt), asked(dp, dt) / INNER_VOTE) > gate;
		}
		UNROLL for (i32 dt = -2; dt <= 2; dt++) {
			UNROLL for (i32 dp = -2; dp <= 2; dp++) {
				if (dp / 2 == 0 && dt / 2 == 0) continue;
				u32 member = cell(dp, dt), peaks = asked(dp, dt);
				add(dp, dt, (open[sign_of(dt) + 1][sign_of(dp) + 1] & (peaks < INNER_VOTE)) ? member : 0, peaks % INNER_VOTE);
			}
		}
		m.sharedTime = u32(m.charge) / TIME_COUNT;
		m.sharedPad = u32(m.charge) % TIME_COUNT / PAD_COUNT;
		m.charge = u32(m.charge) % PAD_COUNT;
		return m;
	}
};

KERNEL(find_clusters, BLOCK, Piece, a) {
	constexpr u32 NO_PEAK = 0; // no candidate is in that cell
	SHARED Plane plane;
	SHARED Ranking ranking;
	SHARED u16 candidates[CELLS / 4]; // their cells, in order
	SHARED struct { Tile tile; u32 tileIndex, rowIndex, repeated; } shared; // also spares registers

	u32 stretchIndex = block_id() / REGION_ROWS, inRegion = block_id() % REGION_ROWS;
	gpuStretch stretch = a.stretches[stretchIndex];
	Reach reach = a.reaches[stretchIndex];
	if (!reach.has_row(inRegion)) return;
	u32 rowIndex = stretch.firstRow + inRegion;
	gpuRow row = a.rows[rowIndex];
	const cuts c = cuts_of(a);
	i32 firstBin = stretch.start - MARGIN, endBin = stretch.end + MARGIN, stride = gpuRow_stride(&row);

	plane.clear();
	ranking.clear();
	if (thread_id() == 0) shared = {{0, 0, {}, {}, row.sector, row.row}, gpuRow_tile(&row, stretchIndex), rowIndex, 0};
	if (SETTING(NOISY_PADS, true)) {
		for_each_index<ROW_PADS + 2>([&](u32 i) {
			plane.noisy[i] = i - 1 < row.pads && a.noisyBefore[rowIndex * ROW_PADS + i - 1] >= u32(NEVER - stretch.start) ? 0xFFFF : 0;
		});
	}
	barrier();

	u32 repeated = 0;
	for_each_charge(a, reach, inRegion, row.firstGain, firstBin, endBin,
	                [&](u32 line, u32 pad, i32 charge) { repeated |= plane.fill(gpuRow_cell(&row, line, pad), cell_of(charge)); });
	if (repeated) atomic_or(&shared.repeated, 1u);
	barrier();
	if (shared.repeated) {
		if (thread_id() == 0) report_fault(a, row.cru);
		return;
	}

	// Samples are several times fewer than cells, and still in the cache.
	for_each_sample(a, reach, inRegion, firstBin + 1, endBin - 1, [&](u32 line, u32 pad, u32) {
		u32 at = gpuRow_cell(&row, line + 1, pad);
		if (plane.is_candidate(at, pad, stride, c.peak)) ranking.add(at);
	});
	if (a.wantsDigits) for_each_sample(a, reach, inRegion, stretch.start, stretch.end, [&](u32, u32, u32) { atomic_add(&shared.tile.counts.digits, 1u); });
	barrier();

	ranking.number([&](u32 at, u32 rank) {
		candidates[rank] = at;
		plane.cells[at] |= CANDIDATE_MARK;
	});
	barrier();

	// The candidates of the stretch get a record each. Those in half of the margin can vote for their members.
	auto before_bin = [&](i32 bin) { return ranking.rank(gpuRow_cell(&row, bin - firstBin, 0)); };
	u32 first = before_bin(stretch.start), end = before_bin(stretch.end), endVoters = before_bin(stretch.end + MARGIN / 2);
	u32 firstRecord = thread_id() == BLOCK - 1 && first < end ? atomic_add(&a.status->records, end - first) : 0;
	NO_UNROLL for (u32 i = before_bin(stretch.start - MARGIN / 2) + thread_id(); i < endVoters; i += BLOCK) {
		u32 at = candidates[i];
		if (plane.is_peak(at, stride, c)) plane.vote(at, gpuRow_pad(&row, at), stride, c.gate);
		else candidates[i] = NO_PEAK;
	}
	if (thread_id() == BLOCK - 1) {
		shared.tile.firstRecord = firstRecord;
		shared.tile.records = end - first;
	}
	barrier();

	NO_UNROLL for (u32 i = first + thread_id(); i < end; i += BLOCK) {
		record found = {};
		u32 at = candidates[i];
		if (at != NO_PEAK) {
			u16 place = placeOf(0, gpuRow_pad(&row, at), row.pads);
			found = measure(plane.sum(at, stride, c.gate), place, firstBin + gpuRow_line(&row, at), charge_of(plane.cells[at]), &c);
		}
		a.records[shared.tile.firstRecord + (i - first)] = found;
		if (found.charges != 0) atomic_add(&shared.tile.counts.clusters, 1u);
	}
	barrier();

	if (thread_id() == 0) {
		Counts counts = shared.tile.counts, &inRow = a.rowCounts[shared.rowIndex];
		a.tiles[shared.tileIndex] = shared.tile;
		if (counts.clusters > 0) atomic_add(&inRow.clusters, counts.clusters);
		if (counts.digits > 0) atomic_add(&inRow.digits, counts.digits);
	}
}
