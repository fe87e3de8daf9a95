// Runs a grid. Blocks run one after another, and a wave runs to its next barrier before the next one starts.
#pragma once
#include <stdio.h>
#include <sys/mman.h>

#include "block.h"

extern "C" {
// Defined only when the process has AddressSanitizer.
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **saved, const void *bottom, size_t size);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *saved, const void **bottom, size_t *size);
__attribute__((visibility("hidden"))) void switch_stack(void **from, void *to);
}

asm(R"(.text
switch_stack:
	push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
	mov %rsp, (%rdi)
	mov %rsi, %rsp
	pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
	ret)");

namespace fibers {

// The odd size spreads the stacks' tops over the cache's sets.
const size_t stackBytes = (128 << 10) + 320;
const unsigned mostThreads = 1024;

struct Fiber {
	void *top;
	Wait wait;
	int line;
	unsigned value;
};

static Fiber all[mostThreads];
static char *stacks;
static void *schedulerTop;
static const void *schedulerBottom;
static size_t schedulerBytes;
static Block block;
static const Entry *entry;
static const void *arguments;
static char complaint[200];

// queue has the threads that are yet to run before the scheduler has its turn again.
static unsigned queue[64], *queued, *queueEnd;

// pass goes from the running fiber, or the scheduler, to the next in the queue, or the scheduler.
static inline void pass(void **from) {
	void *saved, *to = schedulerTop;
	const void *bottom = schedulerBottom;
	size_t bytes = schedulerBytes;
	if (queued < queueEnd) {
		block.thread = *queued++;
		to = all[block.thread].top, bottom = stacks + block.thread * stackBytes, bytes = stackBytes;
	}
	if (!__sanitizer_start_switch_fiber) return switch_stack(from, to);
	__sanitizer_start_switch_fiber(&saved, bottom, bytes);
	switch_stack(from, to);
	bool first = queued == queue + 1 && from != &schedulerTop;
	__sanitizer_finish_switch_fiber(saved, first ? &schedulerBottom : nullptr, first ? &schedulerBytes : nullptr);
}

static void wait(Wait what, int line, unsigned value) {
	Fiber &fiber = all[block.thread];
	fiber.wait = what, fiber.line = line, fiber.value = value;
	pass(&fiber.top);
}

static void live() {
	bool first = queued == queue + 1;
	if (__sanitizer_finish_switch_fiber) __sanitizer_finish_switch_fiber(nullptr, first ? &schedulerBottom : nullptr, first ? &schedulerBytes : nullptr);
	for (;;) {
		entry->thread(arguments);
		wait(Wait::returned, 0, 0);
	}
}

static void restart(unsigned thread) {
	void **top = reinterpret_cast<void **>(stacks + (thread + 1) * stackBytes);
	top[-1] = nullptr, top[-2] = reinterpret_cast<void *>(live);
	all[thread].top = top - 8;
}

// meeting returns where those of the threads wait that have not returned, or fails if they disagree.
static bool meeting(unsigned first, unsigned count, Wait &what) {
	what = Wait::returned;
	int line = 0;
	for (unsigned thread = first; thread < first + count; thread++) {
		const Fiber &fiber = all[thread];
		if (fiber.wait == Wait::returned) continue;
		if (what != Wait::returned && (fiber.wait != what || fiber.line != line)) {
			snprintf(complaint, sizeof complaint, ": in block %u, thread %u waits at line %d and another at line %d", block.id, thread, fiber.line, line);
			return false;
		}
		what = fiber.wait, line = fiber.line;
	}
	return true;
}

static bool runWave(unsigned first, unsigned lanes, bool reverse) {
	for (;;) {
		queued = queueEnd = queue;
		for (unsigned i = 0; i < lanes; i++) {
			unsigned thread = first + (reverse ? lanes - 1 - i : i);
			if (all[thread].wait != Wait::returned) *queueEnd++ = thread;
		}
		if (queued < queueEnd) pass(&schedulerTop);
		Wait what;
		if (!meeting(first, lanes, what)) return false;
		if (what != Wait::wave) return true;
		block.nonzero = 0;
		for (unsigned lane = 0; lane < lanes; lane++) {
			bool there = all[first + lane].wait != Wait::returned;
			block.values[lane] = there ? all[first + lane].value : 0xA5A5A5A5;
			block.nonzero |= (there && block.values[lane] ? 1ull : 0) << lane;
		}
	}
}

static bool runBlock(unsigned threads, unsigned lanes, bool reverse) {
	entry->begin(&block);
	for (unsigned thread = 0; thread < threads; thread++) all[thread].wait = Wait::none;
	for (Wait what = Wait::none; what != Wait::returned;) {
		for (unsigned first = 0; first < threads; first += lanes)
			if (!runWave(reverse ? threads - lanes - first : first, lanes, reverse)) return false;
		if (!meeting(0, threads, what)) return false;
	}
	return true;
}

// run returns what was wrong, or null.
static const char *run(const Entry *kernel, const void *given, unsigned blocks, unsigned threads, unsigned lanes, bool reverse) {
	if (!stacks) stacks = static_cast<char *>(mmap(nullptr, mostThreads * stackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
	for (unsigned thread = 0; thread < threads; thread++)
		if (!all[thread].top || all[thread].wait != Wait::returned) restart(thread);
	entry = kernel, arguments = given, block.wait = wait;
	for (unsigned i = 0; i < blocks; i++) {
		block.id = reverse ? blocks - 1 - i : i;
		if (!runBlock(threads, lanes, reverse)) return complaint;
	}
	return nullptr;
}

} // namespace fibers
