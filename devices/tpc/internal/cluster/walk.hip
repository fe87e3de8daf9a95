// The blocks of a page can only be found one after another, so a thread walks each page. It reads
// headers only, and makes every check of package zs apart from that for repeated samples.

// A Source is a page, followed by the rest of its last block, and then by zeros.
struct Source {
	const u8 *bytes;
	u32 address, end, tail, tailSize;

	DEVICE u32 byte(u32 at) const { return at < end ? bytes[address + at] : at - end < tailSize ? bytes[tail + (at - end)] : 0; }
	DEVICE u32 two_bytes(u32 at) const { return byte(at) | byte(at + 1) << 8; }

	// A page may start at any byte, but the loads are aligned. The piece's bytes end with a spare word.
	template <u32 n> DEVICE void read(u32 at, u32 (&words)[n]) const {
		if (at + 4 * n <= end) {
			const u32 *aligned = (const u32 *)bytes + (address + at) / 4;
			UNROLL for (u32 i = 0; i < n; i++) words[i] = u32((u64(aligned[i + 1]) << 32 | aligned[i]) >> (address + at) % 4 * 8);
		} else {
			UNROLL for (u32 i = 0; i < n; i++) words[i] = two_bytes(at + 4 * i) | two_bytes(at + 4 * i + 2) << 16;
		}
	}
};

DEVICE Source source_of(const Piece &a, const gpuPage &page) { return {a.bytes, page.address, page.end, page.tail, page.tailSize}; }

// Channels is a set of 80.
struct Channels {
	u64 low;
	u32 high;

	DEVICE u32 count() const { return popcount(low) + popcount(high); }
	DEVICE void add_range(u32 first, u32 end) {
		low |= below(end) & ~below(first);
		high |= u32(below(greatest(end, 64u) - 64) & ~below(greatest(first, 64u) - 64));
	}
	static DEVICE u64 below(u32 bit) { return bit < 64 ? (1ull << bit) - 1 : ~0ull; }
};

// A Walk gathers the segments of a page.
struct Walk {
	Source source;
	gpuPage page;
	Segment *out;
	i32 baseBin, limit;
	u32 segments, samples;
	i32 firstBin, lastBin;

	// add returns false if there are more samples than the descriptor counts.
	DEVICE bool add(Channels channels, u32 origin, i32 bin, u32 bit) {
		u32 count = channels.count();
		if (count == 0) return true;
		samples += count;
		if (samples > page.mostSamples || segments == page.mostSegments) return false;
		out[segments++] = {{u32(channels.low), u32(channels.low >> 32)}, u16(channels.high), u16(origin), u32(bin - baseBin) | bit << 10};
		firstBin = least(firstBin, bin);
		lastBin = greatest(lastBin, bin);
		return true;
	}
};

// The first two bytes of a link in format 4 say which groups of eight channels have a mask.
constexpr u32 ALL_GROUPS = 1 << 5;
DEVICE u32 groups_of(u32 head) { return head & ALL_GROUPS ? 0x3FF : (head >> 6 & 3) << 8 | (head >> 8 & 0xFF); }
DEVICE u32 head_size(u32 head) { return head & ALL_GROUPS ? 1 : 2; }

DEVICE Channels spread_groups(const u32 (&link)[3]) {
	u32 groups = groups_of(link[0]), skip = 8 * head_size(link[0]);
	u64 masks = (u64(link[1]) << 32 | link[0]) >> skip | u64(link[2]) << (64 - skip);
	u32 lastMasks = link[2] >> skip;
	Channels channels = {};
	UNROLL for (u32 group = 0; group < 10; group++) {
		bool present = groups >> group & 1;
		u32 mask = present ? u32(masks) & 0xFF : 0;
		if (group < 8) channels.low |= u64(mask) << group % 8 * 8;
		else channels.high |= mask << group % 8 * 8;
		masks = present ? masks >> 8 | u64(lastMasks) << 56 : masks;
		lastMasks = present ? lastMasks >> 8 : lastMasks;
	}
	return channels;
}

DEVICE bool walk_dense(Walk &w, u32 regionLinks) {
	u32 at = w.page.begin;
	for (u32 left = w.page.blocks; left > 0; left--) {
		u32 header = w.source.two_bytes(at), links = header & 15;
		i32 bin = gpuPage_bin(&w.page, header >> 4);
		if (bin > w.limit) return false;
		at += 2;

		u32 values = at;
		NO_UNROLL for (u32 i = 0; i < links; i++) {
			u32 head = w.source.two_bytes(values);
			values += head_size(head) + popcount(groups_of(head));
		}
		u32 bit = 8 * values;
		NO_UNROLL for (u32 i = 0; i < links; i++) {
			u32 link[3];
			w.source.read(at, link);
			at += head_size(link[0]) + popcount(groups_of(link[0]));
			Channels channels = spread_groups(link);
			if (link[0] % 32 >= regionLinks || !w.add(channels, link[0] % 32 * CHANNELS, bin, bit)) return false;
			bit += 12 * channels.count();
		}
		at = (bit + 7) / 8;
		if (at > w.source.end + (left == 1 ? w.source.tailSize : 0)) return false;
	}
	return true;
}

DEVICE bool walk_links(Walk &w, u32 regionLinks) {
	constexpr u32 WORD = 16, SAMPLES_PER_WORD = 10, MAGIC = 0xFC;
	u32 at = w.page.begin;
	for (u32 left = w.page.blocks; left > 0; left--) {
		u32 header[4];
		w.source.read(at, header);
		Channels channels = {u64(header[1]) << 32 | header[0], header[2] & 0xFFFF};
		i32 bin = gpuPage_bin(&w.page, header[2] >> 16 & 0xFFF);
		u32 words = header[2] >> 28, link = header[3] >> 8 & 0xFF, values = at + WORD;
		at = values + WORD * words;
		if (header[3] >> 24 != MAGIC || at > w.source.end || channels.count() > SAMPLES_PER_WORD * words || link >= regionLinks ||
		    bin > w.limit || !w.add(channels, link * CHANNELS, bin, 8 * values))
			return false;
	}
	return at <= w.source.end;
}

// walk_row goes through a row record of format 1 or 2, and moves at to its end. Runs share a
// segment for as long as their pads rise and fit.
DEVICE bool walk_row(Walk &w, u32 &at, u32 row, u32 pads, i32 bin, u32 width) {
	u32 runs = w.source.byte(at), firstRun = at + 1, values = firstRun + 2 * runs, total = w.source.byte(values - 1);
	at = values + (total * width + 7) / 8;
	if (runs == 0 || at > w.source.end) return false;

	Channels channels = {};
	u32 origin = 0, nextPad = 0, bit = 8 * values, count = 0;
	for (u32 run = 0; run < runs; run++) {
		u32 pad = w.source.byte(firstRun + 2 * run), upto = w.source.byte(firstRun + 2 * run + 1), end = pad + upto - count;
		if (upto <= count || end > pads) return false;
		for (; pad < end; pad = nextPad) {
			if (pad < nextPad || pad >= origin + CHANNELS) {
				if (!w.add(channels, row << 8 | origin, bin, bit)) return false;
				bit += width * channels.count();
				channels = {};
				origin = pad;
			}
			nextPad = least(end, origin + CHANNELS);
			channels.add_range(pad - origin, nextPad - origin);
		}
		count = upto;
	}
	return w.add(channels, row << 8 | origin, bin, bit);
}

DEVICE u32 value_width(u32 format) { return format == ROWS_10_BITS ? 10 : 12; }

DEVICE bool walk_rows(Walk &w, const gpuRow *regionRows, u32 firstRow, u32 endRow, u32 width) {
	u32 at = w.page.begin;
	for (u32 block = 0; block < w.page.blocks; block++) {
		u32 start = at + at % 2, rows = w.source.two_bytes(start) & 0x7FFF;
		at = start + 2 * greatest(1u, popcount(rows));
		if (at > w.source.end || rows >> (endRow - firstRow) != 0) return false;
		for (u32 record = 0; rows != 0; record++, rows &= rows - 1) {
			u32 row = firstRow + trailing_zeros(rows);
			if (record > 0 && w.source.two_bytes(start + 2 * record) != at) return false;
			if (!walk_row(w, at, row, regionRows[row].pads, w.baseBin + block, width)) return false;
		}
	}
	return true;
}

// announce tells the stretches that need a page's samples. So pages and blocks may come in any order.
DEVICE void announce(const Piece &a, const gpuRegion &region, const Walk &w, u32 page) {
	u32 stretch = region.firstStretch;
	for (u32 end = region.endStretch; stretch < end;) {
		u32 middle = (stretch + end) / 2;
		if (a.stretches[middle].end + MARGIN <= w.firstBin) stretch = middle + 1;
		else end = middle;
	}
	a.lists[page].firstStretch = stretch;
	for (; stretch < region.endStretch && a.stretches[stretch].start - MARGIN <= w.lastBin; stretch++) {
		atomic_max(&a.reaches[stretch].notFirst[w.page.half], ~page);
		atomic_max(&a.reaches[stretch].end[w.page.half], page + 1);
	}
}

// Small blocks spread the few threads over all compute units.
constexpr u32 WALK_BLOCK = 64;

KERNEL(walk_pages, WALK_BLOCK, Piece, a) {
	u32 index = block_id() * WALK_BLOCK + thread_id();
	if (index >= a.pageCount) return;
	gpuPage page = a.pages[index];
	const gpuRegion &region = a.regions[page.region];
	Walk w = {source_of(a, page), page, a.segments + page.firstSegment, gpuPage_bin(&page, 0), a.lastBin, 0, 0, NEVER, -NEVER};

	bool sound;
	if (a.format == DENSE) sound = walk_dense(w, region.links);
	else if (a.format == LINK_BASED) sound = walk_links(w, region.links);
	else sound = walk_rows(w, a.rows + region.firstRow, region.halfRows[page.half], region.halfRows[page.half + 1], value_width(a.format));
	if (!sound || w.samples < page.leastSamples) {
		report_fault(a, region.cru);
		w.segments = 0;
	}

	Lists &lists = a.lists[index];
	lists.baseBin = w.baseBin;
	lists.firstBin = w.segments > 0 ? w.firstBin : NEVER;
	lists.lastBin = w.lastBin;
	lists.segments = w.segments;
	if (w.segments > 0) announce(a, region, w, index);
}
