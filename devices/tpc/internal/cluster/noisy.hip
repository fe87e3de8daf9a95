// An Activity is what decides whether a pad is noisy.
struct Activity {
	i32 count, run, longestRun;
	i32 nextBin; // that would continue the run
	u32 saturated;

	// add takes 32 time bins, with a bit for each that has charge.
	DEVICE void add(u32 bins, i32 firstBin) {
		count += popcount(bins);
		while (bins != 0) {
			u32 first = trailing_zeros(bins);
			i32 length = trailing_zeros(~(bins >> first)), start = firstBin + first;
			run = (start == nextBin ? run : 0) + length;
			longestRun = greatest(longestRun, run);
			nextBin = start + length;
			bins &= bins + (1u << first);
		}
	}
};

// find_noisy_pads judges the pads of one row in one survey. For each stretch in turn, all threads
// mark the bins with charge, and then a thread per pad counts them.
KERNEL(find_noisy_pads, BLOCK, Piece, a) {
	constexpr u32 WORDS = MOST_LINES / 32;
	SHARED u32 charged[WORDS][ROW_PADS];
	SHARED Activity activities[ROW_PADS];

	gpuSurvey survey = a.surveys[block_id() / REGION_ROWS];
	u32 inRegion = block_id() % REGION_ROWS, rowIndex = a.stretches[survey.firstStretch].firstRow + inRegion;
	if (!SETTING(NOISY_PADS, true) || inRegion >= a.stretches[survey.firstStretch].rows) return;
	gpuRow row = a.rows[rowIndex];
	i32 saturation = SETTING(SATURATION, a.saturation);

	for (u32 pad = thread_id(); pad < row.pads; pad += BLOCK) {
		activities[pad] = {};
		UNROLL for (u32 word = 0; word < WORDS; word++) charged[word][pad] = 0;
	}
	for (u32 i = survey.firstStretch; i < survey.endStretch; i++) {
		gpuStretch stretch = a.stretches[i];
		Reach reach = a.reaches[i];
		if (!reach.has_row(inRegion)) continue;
		barrier();
		for_each_charge(a, reach, inRegion, row.firstGain, stretch.start, stretch.end, [&](u32 line, u32 pad, i32 charge) {
			if (charge > 0) atomic_or(&charged[line / 32][pad], 1u << line % 32);
			if (saturation != 0 && charge >= saturation) atomic_or(&activities[pad].saturated, 1u);
		});
		barrier();
		for (u32 pad = thread_id(); pad < row.pads; pad += BLOCK) {
			Activity activity = activities[pad];
			for (i32 word = 0; 32 * word < gpuStretch_bins(&stretch); word++) {
				activity.add(charged[word][pad], stretch.start + 32 * word);
				charged[word][pad] = 0;
			}
			activities[pad] = activity;
		}
	}
	for (u32 pad = thread_id(); pad < row.endExamined; pad += BLOCK) {
		Activity activity = activities[pad];
		if (pad >= row.firstExamined && !activity.saturated && gpuSurvey_fails(&survey, activity.count, activity.longestRun))
			atomic_max(&a.noisyBefore[rowIndex * ROW_PADS + pad], u32(NEVER - survey.start));
	}
}
