// The stand-in's part of the prelude. WAVE comes from the command line.
#include "block.h"

#define LOCAL_BYTES 65536
#define DEVICE inline
#define SHARED static
#define TABLE static const
#define EXPORTED __attribute__((visibility("default")))
#define UNROLL
#define NO_UNROLL

namespace standin {
// Its initial value keeps it out of .bss, which then holds nothing but SHARED variables.
static Block *block = reinterpret_cast<Block *>(8);
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

static void begin(Block *next) {
	block = next;
#ifndef __SANITIZE_ADDRESS__
	__builtin_memset(__bss_start, 0xA5, _end - __bss_start);
#endif
}

inline void wait(Wait what, int line, unsigned value) {
	asm volatile("" ::: "memory");
	block->wait(what, line, value);
	asm volatile("" ::: "memory");
}
} // namespace standin

#define KERNEL_HEAD(name, threads, Arguments, arguments) \
	static void name##_body(const Arguments &arguments); \
	extern "C" { EXPORTED Entry name##_entry = {standin::begin, [](const void *at) { name##_body(*static_cast<const Arguments *>(at)); }}; } \
	static void name##_body(const Arguments &arguments)

inline unsigned thread_id() { return standin::block->thread; }
inline unsigned block_id() { return standin::block->id; }
inline void barrier(int line = __builtin_LINE()) { standin::wait(Wait::barrier, line, 0); }
inline void wave_barrier(int line = __builtin_LINE()) { standin::wait(Wait::wave, line, 0); }
inline unsigned long long ballot(bool vote, int line = __builtin_LINE()) {
	standin::wait(Wait::wave, line, vote);
	return standin::block->nonzero;
}
inline unsigned shuffle_bits(unsigned value, unsigned lane, int line = __builtin_LINE()) {
	standin::wait(Wait::wave, line, value);
	return standin::block->values[lane % WAVE];
}

// One turn instead of six. The sanitized build runs the prelude's own.
#ifndef __SANITIZE_ADDRESS__
#define HAS_WAVE_SCAN
inline unsigned wave_scan(unsigned value, int line = __builtin_LINE()) {
	standin::wait(Wait::wave, line, value);
	for (unsigned lane = 0; lane < thread_id() % WAVE; lane++) value += standin::block->values[lane];
	return value;
}
#endif

inline float sqrt_exact(float x) { return __builtin_sqrtf(x); }

#define ATOMIC(name, type, result) \
	inline type atomic_##name(type *at, type value) { type old = *at; *at = result; return old; }
ATOMIC(add, unsigned, old + value) ATOMIC(add, int, unsigned(old) + value) ATOMIC(add, unsigned long long, old + value)
ATOMIC(or, unsigned, old | value) ATOMIC(and, unsigned, old & value)
ATOMIC(min, unsigned, old < value ? old : value) ATOMIC(min, int, old < value ? old : value)
ATOMIC(max, unsigned, old > value ? old : value) ATOMIC(max, int, old > value ? old : value)
#undef ATOMIC
