// What a kernel's code and the stand-in's library share.
#pragma once

enum class Wait { none, barrier, wave, returned };

// Block is the block that runs. Its threads are fibers, which take turns.
struct Block {
	unsigned thread, id;
	// wait leaves the fiber until all of its wave, or block, wait at that line. A wave's lanes pass
	// their values, and then find them all in the fields below.
	void (*wait)(Wait what, int line, unsigned value);
	unsigned values[64];
	unsigned long long nonzero;
};

// Entry is what a kernel's code exports as NAME_entry.
struct Entry {
	void (*begin)(Block *block);
	void (*thread)(const void *arguments);
};
