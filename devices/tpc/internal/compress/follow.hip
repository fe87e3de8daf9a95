// The track model, with a thread for each track. The lanes of a wave have tracks of like length.

// Hits is a track's stretch of the residuals, which the lane reads and writes by itself.
struct Hits {
	const Decoding &d;
	u32 first, count;

	DEVICE i32 size() const { return count; }
	DEVICE compress::hit load(u32 i) const { return {d.places[first + i], d.later.pad[first + i], i32(d.later.time[first + i])}; }
	DEVICE void store(u32 i, compress::hit hit) const {
		d.later.pad[first + i] = hit.pad;
		d.later.time[first + i] = hit.time;
	}
};

#if TILE

// Tile holds the next hits of a wave's tracks. The odd stride spreads the lanes over all banks.
struct Tile {
	u32 placesAndPads[WAVE][TILE + 1], times[WAVE][TILE + 1];
	u32 first[WAVE], count[WAVE];
};

// TiledHits is Hits with coalesced access: TILE neighbouring lanes move the next hits of one track.
// All lanes take as many steps as the first, whose track is the longest. Beyond its track's end a
// lane stays in place, which spares it the model's costly steps.
struct TiledHits {
	const Decoding &d;
	Tile &tile;
	u32 count, longest, place;

	DEVICE i32 size() const { return longest; }

	DEVICE compress::hit load(u32 i) {
		if (i % TILE == 0) fill(i);
		if (i >= count) return {i32(place % NEW_LEG), 0, 0};
		u32 word = tile.placesAndPads[lane_id()][i % TILE];
		place = word >> 16;
		return {i32(place), u16(word), i32(tile.times[lane_id()][i % TILE])};
	}

	DEVICE void store(u32 i, compress::hit hit) {
		tile.placesAndPads[lane_id()][i % TILE] = hit.pad;
		tile.times[lane_id()][i % TILE] = hit.time;
		if (i % TILE == TILE - 1 || i == longest - 1) drain(i - i % TILE);
	}

	// Every lane loads in every round, if need be the timeframe's first hit, so that no branch keeps
	// the loads from being in flight together.
	DEVICE void fill(u32 from) {
		u32 column = lane_id() % TILE, i = from + column;
		compress::hit hits[TILE];
		wave_barrier();
		UNROLL for (u32 round = 0; round < TILE; round++) {
			u32 owner = (round * WAVE + lane_id()) / TILE, first = tile.first[owner];
			hits[round] = Hits{d}.load(i < tile.count[owner] ? first + i : 0);
		}
		UNROLL for (u32 round = 0; round < TILE; round++) {
			u32 owner = (round * WAVE + lane_id()) / TILE;
			tile.placesAndPads[owner][column] = hits[round].place << 16 | hits[round].pad;
			tile.times[owner][column] = hits[round].time;
		}
		wave_barrier();
	}

	DEVICE void drain(u32 from) {
		u32 column = lane_id() % TILE, i = from + column;
		wave_barrier();
		UNROLL for (u32 round = 0; round < TILE; round++) {
			u32 owner = (round * WAVE + lane_id()) / TILE;
			compress::hit hit = {0, i32(tile.placesAndPads[owner][column]), i32(tile.times[owner][column])};
			if (i < tile.count[owner]) Hits{d}.store(tile.first[owner] + i, hit);
		}
	}
};

#endif

// follow_tracks replaces residuals by positions.
KERNEL(follow_tracks, FOLLOW_BLOCK, Decoding, d) {
	u32 slot = block_id() * FOLLOW_BLOCK + thread_id();
	bool present = slot < d.tracks;
	u32 track = d.order[least(slot, d.tracks - 1)];
	u32 first = d.starts[track] - track, count = present ? d.starts[track + 1] - d.starts[track] - 1 : 0;
	compress::head head = {i32(first_place(d, track)), d.first.pad[track], i32(d.first.time[track]), d.qPt[track], 0};
#if TILE
	SHARED Tile tiles[FOLLOW_BLOCK / WAVE];
	Tile &tile = tiles[wave_id()];
	tile.first[lane_id()] = first;
	tile.count[lane_id()] = count;
	TiledHits hits = {d, tile, count, shuffle(count, 0), u32(head.place)};
#else
	Hits hits = {d, first, count};
#endif
	compress::decodeTrack(d.model, &head, &hits);
	if (!present) return;
	d.followed[track] = head.followed;
	if (u32(head.followed) < count) atomic_add(&d.census->lost, count - head.followed);
}
