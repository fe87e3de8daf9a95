// The state of the pretended GPUs. Work is done as late as a program could notice, so that a missing wait shows.
#pragma once
#include <time.h>
#include <unistd.h>

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "fibers.h"
#include "setup.h"

enum Result { success, invalidValue, outOfMemory, noDevice = 100, invalidDevice, invalidImage = 200, invalidHandle = 400, notFound = 500,
              notReady = 600, illegalAddress = 700, alreadyRegistered = 712, notRegistered };

struct Stream {
	int gpu;
	std::deque<std::function<void()>> queue;
	size_t queued = 0, done = 0;
};

// Mark is a place in a stream. Streams are never freed, so it stays valid.
struct Mark {
	Stream *stream = nullptr;
	size_t place = 0;
};

struct Event {
	Mark mark;
	bool timed;
	double milliseconds = 0;
};

struct Function {
	const Entry *entry;
	const unsigned *shape;
	char name[64];
};

struct Range {
	size_t size;
	int gpu;
};
using Ranges = std::map<char *, Range>;

const size_t guardBytes = 256;
const int poison = 0xA5;

static std::mutex lock;
static std::vector<Stream *> streams;
static Ranges buffers, globals, pinned;
static size_t used[64];
// leftovers has, for each size, what was last freed.
static std::map<size_t, std::vector<char>> leftovers;
// broken says that a fault has happened. Like a real one, it makes every later call fail.
static bool broken, stalled;
// The first device is not the default, so that a thread that selects none shows.
static thread_local int current = -1;

// misuse refuses a call that a real library would refuse, or might get wrong.
static int misuse(int result, const char *what, const char *detail = "") {
	fprintf(stderr, "stand-in GPU: %s%s\n", what, detail);
	journal("misuse: %s%s", what, detail);
	return result;
}

static Ranges::iterator holding(Ranges &ranges, const void *address, size_t size) {
	char *from = static_cast<char *>(const_cast<void *>(address));
	auto after = ranges.upper_bound(from);
	if (after == ranges.begin()) return ranges.end();
	--after;
	return from + size <= after->first + after->second.size ? after : ranges.end();
}

static bool touches(Ranges &ranges, const void *address, size_t size) {
	auto after = ranges.lower_bound(static_cast<char *>(const_cast<void *>(address)) + size);
	return after != ranges.begin() && (--after, after->first + after->second.size > address);
}

static bool onDevice(const void *address, size_t size) {
	auto buffer = holding(buffers, address, size);
	return buffer != buffers.end() && buffer->second.gpu == current;
}

// checkGuards finds a kernel that wrote just outside a buffer. AddressSanitizer finds reads too.
static void checkGuards(const char *kernel) {
	if (setup.sanitized) return;
	for (auto &[start, range] : buffers)
		for (size_t i = 0; i < guardBytes; i++)
			if (!broken && (start[range.size + i] != char(poison) || start[-1 - long(i)] != char(poison)))
				broken = misuse(illegalAddress, "a write outside a buffer by kernel ", kernel);
}

// checkPages finds a hole in registered memory. A real GPU would go on using the old page.
static void checkPages(char *start, size_t size) {
	size_t page = getpagesize(), offset = reinterpret_cast<size_t>(start) % page;
	std::vector<unsigned char> present((offset + size + page - 1) / page);
	mincore(start - offset, offset + size, present.data());
	for (unsigned char flags : present)
		if (!broken && !(flags & 1)) broken = misuse(illegalAddress, "a page was punched out while it was registered");
}

static void reach(Mark mark) {
	while (mark.stream && mark.stream->done < mark.place && !broken && !stalled) {
		auto work = std::move(mark.stream->queue.front());
		mark.stream->queue.pop_front();
		work();
		if (!stalled) mark.stream->done++;
	}
}

static void reachAll() {
	for (size_t i = streams.size(); i--;) reach({streams[i], streams[i]->queued});
}

// outcome ends a call that waits. With the lock held, it lets other threads ask what has stalled.
static int outcome() {
	if (stalled)
		for (lock.unlock();;) pause();
	return broken ? illegalAddress : success;
}

// await does only the work that is needed, which shows a read that comes too early. In reverse, it does
// the newest streams' work first, which shows a write that does.
static int await(Mark mark) {
	if (setup.reverse) reachAll();
	reach(mark);
	return outcome();
}

static int enqueue(Stream *stream, std::function<void()> work) {
	if (!stream || stream->gpu != current) return misuse(invalidHandle, "a stream that is closed or of another GPU");
	stream->queue.push_back(std::move(work));
	stream->queued++;
	return success;
}

static double now() {
	timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

// due says whether the setup wants this launch of the kernel to go wrong.
static bool due(const char *chosen, const char *kernel) {
	static int launches;
	return (!strcmp(chosen, kernel) || !strcmp(chosen, "*")) && launches++ >= setup.after;
}

static void execute(const Function &kernel, const void *arguments, unsigned blocks) {
	if (due(setup.crash, kernel.name)) abort();
	if (due(setup.stall, kernel.name)) {
		stalled = true;
	} else if (due(setup.fault, kernel.name)) {
		broken = true;
	} else if (!due(setup.wrong, kernel.name)) {
		if (const char *complaint = fibers::run(kernel.entry, arguments, blocks, kernel.shape[0], setup.wave, setup.reverse))
			broken = misuse(illegalAddress, kernel.name, complaint);
		checkGuards(kernel.name);
	}
}
