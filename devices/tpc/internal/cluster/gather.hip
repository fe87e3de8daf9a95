// Tiles finish in any order. These kernels put their results into the order of the CPU.

DEVICE Counts scan_counts(Counts own, Counts &total) {
	return {block_scan<BLOCK>(own.clusters, total.clusters), block_scan<BLOCK>(own.digits, total.digits)};
}

DEVICE Counts operator+(Counts x, Counts y) { return {x.clusters + y.clusters, x.digits + y.digits}; }

KERNEL(place_tiles, BLOCK, Piece, a) {
	u32 rowIndex = block_id();
	bool last = rowIndex + 1 == a.rowCount;
	if (!last && (a.rowCounts[rowIndex].clusters | a.rowCounts[rowIndex].digits) == 0) return;

	Counts earlier = {}, next, added;
	for (u32 i = thread_id(); i < rowIndex; i += BLOCK) earlier = earlier + a.rowCounts[i];
	scan_counts(earlier, next);

	Tile *tiles = a.tiles + a.rows[rowIndex].firstTile;
	u32 count = a.rows[rowIndex].tiles;
	for (u32 first = 0; first < count; first += BLOCK) {
		u32 i = first + thread_id();
		Counts before = scan_counts(i < count ? tiles[i].counts : Counts{}, added);
		if (i < count) tiles[i].first = next + before;
		next = next + added;
	}
	if (last && thread_id() == 0) a.status->counts = next;
}

KERNEL(gather_clusters, BLOCK, Piece, a) {
	u32 index = block_id() * (BLOCK / WAVE) + wave_id();
	if (index >= a.tileCount) return;
	Tile tile = a.tiles[index];
	u32 next = tile.first.clusters;
	for (u32 first = 0; first < tile.records; first += WAVE) {
		record found = {};
		if (first + lane_id() < tile.records) found = a.records[tile.firstRecord + first + lane_id()];
		u64 kept = ballot(found.charges != 0);
		u32 at = next + lanes_below(kept);
		next += popcount(kept);
		if (found.charges == 0) continue;
		a.sector[at] = tile.sector;
		a.row[at] = tile.row;
		a.time[at] = found.timeFlags & 0xFFFFFF;
		a.flags[at] = found.timeFlags >> 24;
		a.pad[at] = found.padWidths;
		a.sigmaTime[at] = found.padWidths >> 16;
		a.sigmaPad[at] = found.padWidths >> 24;
		a.qMax[at] = found.charges;
		a.qTot[at] = found.charges >> 16;
	}
}

KERNEL(gather_digits, BLOCK, Piece, a) {
	SHARED Ranking occupied;
	u32 stretchIndex = block_id() / REGION_ROWS, inRegion = block_id() % REGION_ROWS;
	gpuStretch stretch = a.stretches[stretchIndex];
	if (inRegion >= stretch.rows) return;
	gpuRow row = a.rows[stretch.firstRow + inRegion];
	Tile tile = a.tiles[gpuRow_tile(&row, stretchIndex)];
	if (tile.counts.digits == 0) return;
	Reach reach = a.reaches[stretchIndex];

	occupied.clear();
	barrier();
	for_each_sample(a, reach, inRegion, stretch.start, stretch.end, [&](u32 line, u32 pad, u32) { occupied.add(line * row.pads + pad); });
	barrier();
	occupied.number([](u32, u32) {});
	barrier();
	for_each_sample(a, reach, inRegion, stretch.start, stretch.end, [&](u32 line, u32 pad, u32 amplitude) {
		u32 at = tile.first.digits + occupied.rank(line * row.pads + pad);
		a.digitSector[at] = row.sector;
		a.digitRow[at] = row.row;
		a.digitPad[at] = pad;
		a.digitTime[at] = stretch.start + line;
		a.digitCharge[at] = amplitude;
	});
}
