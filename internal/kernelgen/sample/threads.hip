// A thread for each item, which runs the generated functions.

struct Job {
	const sample::tables *tables;
	sample::total *totals;
	sample::item *items;
	sample::narrow *packed;
	u32 steps, unused;
};

struct Items {
	sample::item *first;
	i32 count;

	DEVICE i32 size() const { return count; }
	DEVICE sample::item load(i32 i) const { return first[i]; }
	DEVICE void store(i32 i, sample::item item) const { first[i] = item; }
};

KERNEL(run_all, 64, Job, job) {
	Items items = {job.items + thread_id() * job.steps, i32(job.steps)};
	for (u32 i = 0; i < job.steps; i++) job.packed[thread_id() * job.steps + i] = sample::pack(items.load(i), items.load(i).j >> 8);
	sample::run(job.tables, &job.totals[thread_id()], &items);
}
