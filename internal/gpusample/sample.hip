// Keeps the square roots of the values that reach a threshold, in order.

struct Arguments {
	const u32 *values;
	u32 *counts; // of each block, and then of all
	f32 *roots;
	u32 n, threshold;
};

DEVICE bool passes(const Arguments &a, u32 i) { return i < a.n && a.values[i] >= SETTING(THRESHOLD, a.threshold); }

KERNEL(count, BLOCK, Arguments, a) {
	SHARED u32 total;
	if (thread_id() == 0) total = 0;
	barrier();
	u64 votes = ballot(passes(a, block_id() * BLOCK + thread_id()));
	if (lane_id() == 0) atomic_add(&total, popcount(votes));
	barrier();
	if (thread_id() == 0) a.counts[block_id()] = total;
}

// offsets runs on one block, and turns counts into the places where each block begins.
KERNEL(offsets, BLOCK, Arguments, a) {
	u32 blocks = (a.n + BLOCK - 1) / BLOCK, before = 0;
	for (u32 first = 0; first < blocks; first += BLOCK) {
		u32 i = first + thread_id(), total;
		u32 offset = block_scan<BLOCK>(i < blocks ? a.counts[i] : 0, total);
		if (i < blocks) a.counts[i] = before + offset;
		before += total;
	}
	if (thread_id() == 0) a.counts[blocks] = before;
}

KERNEL(keep, BLOCK, Arguments, a) {
	u32 i = block_id() * BLOCK + thread_id(), total;
	bool kept = passes(a, i);
	u32 place = a.counts[block_id()] + block_scan<BLOCK>(kept, total);
	if (kept) a.roots[place] = sqrt_exact(f32(a.values[i])) * 0.1f + 1.0f / f32(i + 1);
}
