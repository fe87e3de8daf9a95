// Samples are kept by page and row, in no order within a row's list.

// The most that a page and the rest of its last block take.
constexpr u32 JOINED_BYTES = 8192 + 2048;
// A block counts its time in 12 bits of bunch crossings, from a base that may lie within a bin.
constexpr u32 PAGE_BINS = 4096 / 8 + 1;

// for_each_channel calls visit(place, rank) for the samples of a segment, with row << 8 | pad as the place.
template <class Visit> DEVICE void for_each_channel(const Segment &segment, const u16 *wiring, bool wired, Visit visit) {
	u32 words[3] = {segment.channels[0], segment.channels[1], segment.lastChannels}, rank = 0;
	UNROLL for (u32 i = 0; i < 3; i++) {
		for (u32 left = words[i]; left != 0; left &= left - 1) {
			u32 channel = segment.origin + 32 * i + trailing_zeros(left);
			visit(wired ? wiring[channel] : channel, rank++);
		}
	}
}

// sort_samples is a counting sort by row. Each thread takes a segment at a time.
KERNEL(sort_samples, SORT_BLOCK, Piece, a) {
	SHARED u32 joined[JOINED_BYTES / 4 + 2];
	SHARED union {
		u16 places[LINKS * CHANNELS];
		u32x4 vectors[LINKS * CHANNELS / 8];
	} wiring;
	SHARED u32 cursors[REGION_ROWS], rowsByBin[PAGE_BINS];

	Lists &lists = a.lists[block_id()];
	u32 count = lists.segments;
	if (count == 0) return;
	gpuPage page = a.pages[block_id()];
	const Segment *segments = a.segments + page.firstSegment;
	bool wired = a.format >= LINK_BASED;

	Source source = source_of(a, page);
	for (u32 at = 4 * thread_id(); at < source.end + source.tailSize + 4; at += 4 * SORT_BLOCK) {
		u32 word[1];
		source.read(at, word);
		joined[at / 4] = word[0];
	}
	if (wired) {
		const u32x4 *table = (const u32x4 *)(a.wiring + gpuRegion_inSector(&a.regions[page.region]) * LINKS * CHANNELS);
		for (u32 i = thread_id(); i < LINKS * CHANNELS / 8; i += SORT_BLOCK) wiring.vectors[i] = table[i];
	}
	if (thread_id() < REGION_ROWS) cursors[thread_id()] = 0;
	u32 firstBin = lists.firstBin - lists.baseBin, lastBin = lists.lastBin - lists.baseBin;
	for (u32 bin = firstBin + thread_id(); bin <= lastBin; bin += SORT_BLOCK) rowsByBin[bin] = 0;
	barrier();

	for (u32 i = thread_id(); i < count; i += SORT_BLOCK) {
		Segment segment = segments[i];
		u32 rows = 0;
		for_each_channel(segment, wiring.places, wired, [&](u32 place, u32) {
			atomic_add(&cursors[place >> 8], 1u);
			rows |= 1u << (place >> 8);
		});
		atomic_or(&rowsByBin[segment.binAndBit % 1024], rows);
	}
	barrier();

	// Most tiles of pp data are empty, and this lets them end at once. The stretches cover every bin of a page.
	for (u32 bin = firstBin + thread_id(), stretch = lists.firstStretch; bin <= lastBin; bin += SORT_BLOCK) {
		if (rowsByBin[bin] == 0) continue;
		while (a.stretches[stretch].end <= lists.baseBin + i32(bin)) stretch++;
		atomic_or(&a.reaches[stretch].rows, rowsByBin[bin]);
	}

	if (wave_id() == 0) {
		u32 row = lane_id(), samples = row < REGION_ROWS ? cursors[row] : 0, start = page.firstSample + wave_scan(samples) - samples;
		if (row < REGION_ROWS) cursors[row] = start;
		if (row <= REGION_ROWS) lists.rowStarts[row] = start;
	}
	barrier();

	// Format 3 leaves four bits unused after every fifth value. 205/1024 is a fifth of any rank.
	u32 width = value_width(a.format), fifth = a.format == LINK_BASED ? 205 : 0;
	for (u32 i = thread_id(); i < count; i += SORT_BLOCK) {
		Segment segment = segments[i];
		for_each_channel(segment, wiring.places, wired, [&](u32 place, u32 rank) {
			u32 bit = (segment.binAndBit >> 10) + width * rank + 4 * (rank * fifth >> 10);
			u32 value = u32((u64(joined[bit / 32 + 1]) << 32 | joined[bit / 32]) >> bit % 32);
			a.samples[atomic_add(&cursors[place >> 8], 1u)] = (value << (12 - width) & 0xFFF) | (place & 0xFF) << 12 | segment.binAndBit % 1024 << 20;
		});
	}
}

// for_each_sample calls visit(bin - start, pad, amplitude) for a row's samples from start up to end,
// each in one thread of the block. The waves take the pages in turn.
template <class Visit> DEVICE void for_each_sample(const Piece &a, const Reach &reach, u32 row, i32 start, i32 end, Visit visit) {
	constexpr u32 LOADS = 4; // in flight in each thread
	constexpr Sample FAR_AWAY = 1u << 31;
	u32 lower = reach.end[0] - least(~reach.notFirst[0], reach.end[0]), upper = reach.end[1] - least(~reach.notFirst[1], reach.end[1]);
	NO_UNROLL for (u32 i = wave_id(); i < lower + upper; i += BLOCK / WAVE) {
		const Lists &lists = a.lists[i < lower ? ~reach.notFirst[0] + i : ~reach.notFirst[1] + (i - lower)];
		u32 first = lists.rowStarts[row], last = lists.rowStarts[row + 1], offset = u32(lists.baseBin - start) << 20;
		if ((lists.firstBin >= end) | (lists.lastBin < start)) continue;
		NO_UNROLL for (u32 at = first + lane_id(); at < last; at += LOADS * WAVE) {
			const Sample *from = a.samples + at;
			Sample samples[LOADS];
			UNROLL for (u32 k = 0; k < LOADS; k++) samples[k] = at + k * WAVE < last ? from[k * WAVE] : FAR_AWAY;
			UNROLL for (u32 k = 0; k < LOADS; k++) {
				Sample moved = samples[k] + offset;
				if (moved < u32(end - start) << 20) visit(moved >> 20, moved >> 12 & 0xFF, moved & 0xFFF);
			}
		}
	}
}

// for_each_charge passes the charge instead of the amplitude.
template <class Visit>
DEVICE void for_each_charge(const Piece &a, const Reach &reach, u32 row, u32 firstGain, i32 start, i32 end, Visit visit) {
	if (a.gain) {
		const f32 *gain = a.gain + firstGain;
		for_each_sample(a, reach, row, start, end, [&](u32 line, u32 pad, u32 amplitude) { visit(line, pad, calibrated(chargeOf(amplitude), gain[pad])); });
	} else {
		for_each_sample(a, reach, row, start, end, [&](u32 line, u32 pad, u32 amplitude) { visit(line, pad, chargeOf(amplitude)); });
	}
}
