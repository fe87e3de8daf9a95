// The kernels that sort clusters into pad rows, in the order that the CPU gives them.

// sort_window is longestFirst of batch.go. A window's tracks have a thread each.
DEVICE void sort_window(const Decoding &d, u32 *order, u32 size) {
	SHARED u64 keys[WINDOW];
	u32 track = 0, rank = 0;
	if (thread_id() < size) {
		track = order[thread_id()];
		keys[thread_id()] = u64(~(d.starts[track + 1] - d.starts[track])) << 32 | track;
	}
	barrier();
	if (thread_id() < size) {
		for (u32 other = 0; other < size; other++) rank += keys[other] < keys[thread_id()];
		order[rank] = track;
	}
	barrier();
}

// walk_track finds a track's places with a whole wave. A step that does not exist is reported, and
// still leads to a place that does.
DEVICE void walk_track(const Decoding &d, u32 track, u32 *counts) {
	u32 first = d.starts[track] - track, count = d.starts[track + 1] - d.starts[track] - 1;
	u32 reached = u32(d.firstSector[track]) << 16 | d.firstRow[track];
	if (lane_id() == 0) atomic_add(&counts[pad_row_of(first_place(d, track))], 1u);
	for (u32 i = lane_id(); i - lane_id() < count; i += WAVE) {
		u32 rowStep = i < count ? d.rowSteps[first + i] : 0, sectorStep = i < count ? d.sectorSteps[first + i] : 0;
		if (rowStep >= ROWS || sectorStep >= 2 * SECTORS) atomic_or(&d.census->corrupt, 1u);
		u32 sums = sectorStep << 16 | rowStep;
		if (d.differences) sums = reached + wave_scan(sums);
		u32 sector = (sums >> 16) % SECTORS, row = u16(sums) % ROWS;
		reached = shuffle(sector << 16 | row, WAVE - 1);
		if (i < count) {
			d.places[first + i] = (sectorStep >= SECTORS ? NEW_LEG : 0) | sector << SECTOR_SHIFT | row;
			atomic_add(&counts[sector * ROWS + row], 1u);
		}
	}
}

// walk_tracks has a block for each window. It sorts it, and counts its clusters in each pad row.
KERNEL(walk_tracks, WINDOW, Decoding, d) {
	SHARED u32 counts[PAD_ROWS];
	u32 *order = d.order + block_id() * WINDOW, size = least(WINDOW, d.tracks - block_id() * WINDOW);
	for (u32 row = thread_id(); row < PAD_ROWS; row += WINDOW) counts[row] = 0;
	sort_window(d, order, size);
	for (u32 member = wave_id(); member < size; member += WINDOW / WAVE) walk_track(d, order[member], counts);
	barrier();
	for (u32 row = thread_id(); row < PAD_ROWS; row += WINDOW) d.counts[u64(block_id()) * PAD_ROWS + row] = counts[row];
}

// sum_windows has a thread for each pad row. It leaves the row's total in attachedStarts.
KERNEL(sum_windows, 64, Decoding, d) {
	constexpr u32 IN_FLIGHT = 16;
	u32 row = block_id() * 64 + thread_id(), windows = (d.tracks + WINDOW - 1) / WINDOW, sum = 0;
	if (row >= PAD_ROWS) return;
	for (u32 from = 0; from < windows; from += IN_FLIGHT) {
		u32 counts[IN_FLIGHT];
		UNROLL for (u32 i = 0; i < IN_FLIGHT; i++) counts[i] = d.counts[u64(least(from + i, windows - 1)) * PAD_ROWS + row];
		UNROLL for (u32 i = 0; i < IN_FLIGHT; i++) {
			if (from + i < windows) {
				d.counts[u64(from + i) * PAD_ROWS + row] = sum;
				sum += counts[i];
			}
		}
	}
	d.census->attachedStarts[row] = sum;
}

// sum_rows is one block. It turns the totals of the pad rows into their starts.
KERNEL(sum_rows, 256, Decoding, d) {
	u32 *starts = d.census->attachedStarts, sum = 0;
	for (u32 row = thread_id(); row - thread_id() <= PAD_ROWS; row += 256) {
		u32 total, below = block_scan<256>(row < PAD_ROWS ? starts[row] : 0, total);
		if (row <= PAD_ROWS) starts[row] = sum + below;
		sum += total;
	}
}

// take_place returns the next free place of a pad row. Lower threads get lower places, which atomics
// would not ensure: lanes rank themselves among those of the same row, and waves take turns.
DEVICE u32 take_place(u32 *cursors, u32 row, bool present) {
	u64 peers = ballot(present);
	UNROLL for (u32 bit = 1; bit < PAD_ROWS; bit *= 2) {
		u64 votes = ballot(row & bit);
		peers &= row & bit ? votes : ~votes;
	}
	u32 rank = lanes_below(peers), place = 0;
	for (u32 turn = 0; turn < WINDOW / WAVE; turn++) {
		if (turn == wave_id() && present && rank == 0) {
			place = cursors[row];
			cursors[row] = place + popcount(peers);
		}
		barrier();
	}
	return shuffle(place, present ? trailing_zeros(peers) : 0) + rank;
}

// deal_tracks has a block for each window, whose threads go through its clusters side by side, track
// after track. It writes each one as a record: scattering seven columns would take seven accesses.
KERNEL(deal_tracks, WINDOW, Decoding, d) {
	SHARED u32 cursors[PAD_ROWS], tracks[WINDOW], starts[WINDOW], offsets[WINDOW];
	SHARED u16 followed[WINDOW];
	for (u32 row = thread_id(); row < PAD_ROWS; row += WINDOW) {
		cursors[row] = d.census->attachedStarts[row] + d.counts[u64(block_id()) * PAD_ROWS + row];
	}
	u32 slot = block_id() * WINDOW + thread_id(), length = 0, total;
	if (slot < d.tracks) {
		u32 track = d.order[slot];
		tracks[thread_id()] = track;
		starts[thread_id()] = d.starts[track];
		followed[thread_id()] = d.followed[track];
		length = d.starts[track + 1] - d.starts[track];
	}
	offsets[thread_id()] = block_scan<WINDOW>(length, total);
	barrier();

	for (u32 i = thread_id(); i - thread_id() < total; i += WINDOW) {
		u32 cluster = least(i, total - 1), member = 0;
		UNROLL for (u32 step = WINDOW / 2; step > 0; step /= 2) member += offsets[member + step] <= cluster ? step : 0;
		u32 track = tracks[member], hit = cluster - offsets[member], attached = starts[member] + hit;
		u32 later = attached - track - 1;
		u32 place = hit == 0 ? first_place(d, track) : d.places[later];
		u32 pad = *(hit == 0 ? d.first.pad + track : d.later.pad + later);
		u32 time = *(hit == 0 ? d.first.time + track : d.later.time + later);
		u32x4 record = record_of(pad, hit <= followed[member] ? time : LOST_TIME, d.attached, attached);
		u32 target = take_place(cursors, pad_row_of(place), i < total);
		if (i < total) d.records[target] = record;
	}
}

// write_rows has a block for each pad row. It unpacks the records, and sums the steps of the
// unattached clusters.
KERNEL(write_rows, ROW_BLOCK, Decoding, d) {
	u32 row = d.firstPadRow + block_id();
	u32 from = d.unattachedStarts[row], to = d.unattachedStarts[row + 1], attachedEnd = d.census->attachedStarts[row + 1];
	for (u32 i = d.census->attachedStarts[row] + thread_id(); i < attachedEnd; i += ROW_BLOCK) write_record(d, from + i, d.records[i]);

	u32 padSum = 0, timeSum = 0;
	for (u32 i = from + thread_id(); i - thread_id() < to; i += ROW_BLOCK) {
		u32 cluster = least(i, to - 1), pad = d.steps.pad[cluster], time = d.steps.time[cluster], total;
		u32x4 record = record_of(0, 0, d.unattached, cluster);
		if (d.differences) {
			pad += padSum + block_scan<ROW_BLOCK>(pad, total);
			padSum += total;
			time += timeSum + block_scan<ROW_BLOCK>(time, total);
			timeSum += total;
		}
		record.x = time & TIME_MASK;
		record.y |= u16(pad);
		if (i < to) write_record(d, attachedEnd + i, record);
	}
}
