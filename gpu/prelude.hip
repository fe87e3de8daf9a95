// The prelude comes before the source of every program, and hides the vendor. Nothing is included.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef float f32;

// SETTING is a setting of the run: the constant of that name under --rtc, and else the expression.
#ifdef SPECIALISED
#define SETTING(name, expression) (SETTING_##name)
#else
#define SETTING(name, expression) (expression)
#endif

// Each vendor's part defines the same names:
//
//   WAVE                     lanes in a wave: 32 or 64
//   LOCAL_BYTES              the most SHARED memory that a kernel may have: 48 or 64 KiB
//   DEVICE, SHARED, TABLE    mark a function, a block's variable, and a constant array
//   UNROLL, NO_UNROLL        come before a loop
//   thread_id, block_id      count from 0
//   barrier                  waits for the block, and orders its memory accesses
//   wave_barrier             the same for a wave
//   ballot                   has a bit for each lane that passes true
//   shuffle_bits             returns what the given lane passes
//   atomic_*                 return the old value, and order nothing
//   sqrt_exact               is correctly rounded
//
// Every lane of a wave that has not returned must reach the same ballot, shuffle or wave_barrier.

#if defined(__AMDGCN__)

#if defined(__GFX9__) || defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__)
#define WAVE 64
#else
#define WAVE 32
#endif
#define LOCAL_BYTES 65536
#define DEVICE __attribute__((device, always_inline)) inline
#define SHARED __attribute__((shared))
#define TABLE static __attribute__((device)) const
#define EXPORTED __attribute__((device, used))
#define ENTRY(block) extern "C" __attribute__((global, amdgpu_flat_work_group_size(block, block)))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("nounroll")

DEVICE u32 thread_id() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE u32 block_id() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE void barrier() {
	__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
	__builtin_amdgcn_s_barrier();
	__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
DEVICE void wave_barrier() {
	__builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
	__builtin_amdgcn_wave_barrier();
	__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
#if __has_builtin(__builtin_amdgcn_ballot_w64) && WAVE == 64
DEVICE u64 ballot(bool vote) { return __builtin_amdgcn_ballot_w64(vote); }
#elif __has_builtin(__builtin_amdgcn_ballot_w32) && WAVE == 32
DEVICE u64 ballot(bool vote) { return __builtin_amdgcn_ballot_w32(vote); }
#else
DEVICE u64 ballot(bool vote) { return __builtin_amdgcn_uicmp(vote, 0, 33 /* not equal */); }
#endif
DEVICE u32 shuffle_bits(u32 value, u32 lane) { return __builtin_amdgcn_ds_bpermute((lane & (WAVE - 1)) << 2, value); }

#define ATOMIC(name, type) \
	DEVICE type atomic_##name(type *at, type value) { return __hip_atomic_fetch_##name(at, value, __ATOMIC_RELAXED, 4 /* the device */); }
ATOMIC(add, u32) ATOMIC(add, i32) ATOMIC(add, u64) ATOMIC(or, u32) ATOMIC(and, u32)
ATOMIC(min, u32) ATOMIC(min, i32) ATOMIC(max, u32) ATOMIC(max, i32)
#undef ATOMIC

// Older compilers emit the bare instruction, which may be off by one in the last place.
DEVICE f32 sqrt_exact(f32 x) {
#if __clang_major__ >= 18
	return __builtin_sqrtf(x);
#else
	bool tiny = x < 0x1p-96f;
	f32 scaled = tiny ? x * 0x1p32f : x, root = __builtin_sqrtf(scaled);
	f32 below = __builtin_bit_cast(f32, __builtin_bit_cast(u32, root) - 1);
	f32 above = __builtin_bit_cast(f32, __builtin_bit_cast(u32, root) + 1);
	f32 exact = __builtin_fmaf(-below, root, scaled) <= 0 ? below : root;
	exact = __builtin_fmaf(-above, root, scaled) > 0 ? above : exact;
	return x == 0 || x == __builtin_inff() ? x : tiny ? exact * 0x1p-16f : exact;
#endif
}

#elif defined(__CUDA_ARCH__)

#define WAVE 32
#define LOCAL_BYTES 49152
#ifdef __CUDACC_RTC__
#define DEVICE __device__ __forceinline__
#define SHARED __shared__
#define TABLE static __device__ const
#define EXPORTED __device__
#define ENTRY(block) extern "C" __global__ __launch_bounds__(block)
#else
#define DEVICE __attribute__((device, always_inline)) inline
#define SHARED __attribute__((shared))
#define TABLE static __attribute__((device)) const
#define EXPORTED __attribute__((device, used))
#define ENTRY(block) extern "C" __attribute__((global, launch_bounds(block)))
#endif
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

#ifdef __CUDACC_RTC__
DEVICE u32 thread_id() { return threadIdx.x; }
DEVICE u32 block_id() { return blockIdx.x; }
DEVICE void wave_barrier() { __syncwarp(); }
#define ballot wide_ballot // CUDA has one of 32 bits
DEVICE u64 ballot(bool vote) { return __ballot_sync(~0u, vote); }
DEVICE u32 shuffle_bits(u32 value, u32 lane) { return __shfl_sync(~0u, value, lane & 31); }
DEVICE f32 sqrt_exact(f32 x) { return __fsqrt_rn(x); }
#define ATOMIC(name, cuda, type) DEVICE type atomic_##name(type *at, type value) { return cuda(at, value); }
#else
DEVICE u32 thread_id() { return __nvvm_read_ptx_sreg_tid_x(); }
DEVICE u32 block_id() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DEVICE void wave_barrier() { __nvvm_bar_warp_sync(~0u); }
DEVICE u64 ballot(bool vote) { return __nvvm_vote_ballot_sync(~0u, vote); }
DEVICE u32 shuffle_bits(u32 value, u32 lane) { return __nvvm_shfl_sync_idx_i32(~0u, value, lane & 31, 31); }
DEVICE f32 sqrt_exact(f32 x) { return __nvvm_sqrt_rn_f(x); }
#define ATOMIC(name, cuda, type) DEVICE type atomic_##name(type *at, type value) { return __atomic_fetch_##name(at, value, __ATOMIC_RELAXED); }
#endif
DEVICE void barrier() { __syncthreads(); }
ATOMIC(add, atomicAdd, u32) ATOMIC(add, atomicAdd, i32) ATOMIC(add, atomicAdd, u64) ATOMIC(or, atomicOr, u32) ATOMIC(and, atomicAnd, u32)
ATOMIC(min, atomicMin, u32) ATOMIC(min, atomicMin, i32) ATOMIC(max, atomicMax, u32) ATOMIC(max, atomicMax, i32)
#undef ATOMIC

#endif // The tests' stand-in puts its own part before this file.

// The zeros of 0 are all its bits.
#ifdef __CUDACC_RTC__
DEVICE u32 popcount(u32 x) { return __popc(x); }
DEVICE u32 popcount(u64 x) { return __popcll(x); }
DEVICE u32 leading_zeros(u32 x) { return __clz(x); }
DEVICE u32 trailing_zeros(u32 x) { return __clz(__brev(x)); }
DEVICE u32 trailing_zeros(u64 x) { return __clzll(__brevll(x)); }
DEVICE u32 float_bits(f32 x) { return __float_as_uint(x); }
DEVICE f32 bits_float(u32 x) { return __uint_as_float(x); }
DEVICE f32 abs_float(f32 x) { return fabsf(x); }
#else
DEVICE u32 popcount(u32 x) { return __builtin_popcount(x); }
DEVICE u32 popcount(u64 x) { return __builtin_popcountll(x); }
DEVICE u32 leading_zeros(u32 x) { return x ? __builtin_clz(x) : 32; }
DEVICE u32 trailing_zeros(u32 x) { return x ? __builtin_ctz(x) : 32; }
DEVICE u32 trailing_zeros(u64 x) { return x ? __builtin_ctzll(x) : 64; }
DEVICE u32 float_bits(f32 x) { return __builtin_bit_cast(u32, x); }
DEVICE f32 bits_float(u32 x) { return __builtin_bit_cast(f32, x); }
DEVICE f32 abs_float(f32 x) { return __builtin_fabsf(x); }
#endif

// KERNEL(name, threads per block, Arguments, a) { ... } defines a kernel. Its block is a multiple
// of 64. The host reads name_shape, to launch it and to compare the size of its arguments with Go's.
#define KERNEL(name, block, Arguments, arguments) \
	static_assert((block) % 64 == 0 && (block) <= 1024, "a block has 64, 128, ... or 1024 threads"); \
	extern "C" { EXPORTED u32 name##_shape[2] = {block, sizeof(Arguments)}; } \
	KERNEL_HEAD(name, block, Arguments, arguments)
#ifndef KERNEL_HEAD
#define KERNEL_HEAD(name, block, Arguments, arguments) ENTRY(block) void name(const Arguments arguments)
#endif

// The vendors' compilers declare min and max, with other rules for mixed types.
template <class T> DEVICE T least(T a, T b) { return b < a ? b : a; }
template <class T> DEVICE T greatest(T a, T b) { return a < b ? b : a; }

// u32x2 and u32x4 are loaded and stored in one access.
struct alignas(8) u32x2 { u32 x, y; };
struct alignas(16) u32x4 { u32 x, y, z, w; };

DEVICE u32 lane_id() { return thread_id() % WAVE; }
DEVICE u32 wave_id() { return thread_id() / WAVE; }

// lanes_below counts the bits of a ballot that belong to lower lanes.
DEVICE u32 lanes_below(u64 votes) { return popcount(votes & ((1ull << lane_id()) - 1)); }

DEVICE u32 shuffle(u32 value, u32 lane) { return shuffle_bits(value, lane); }
DEVICE i32 shuffle(i32 value, u32 lane) { return shuffle_bits(value, lane); }
DEVICE f32 shuffle(f32 value, u32 lane) { return bits_float(shuffle_bits(float_bits(value), lane)); }

// wave_scan returns the sum over this lane and all lower ones.
#ifndef HAS_WAVE_SCAN
DEVICE u32 wave_scan(u32 value) {
	UNROLL for (u32 step = 1; step < WAVE; step *= 2) {
		u32 lower = shuffle_bits(value, lane_id() - step);
		value += lane_id() >= step ? lower : 0;
	}
	return value;
}
#endif

// wave_sum needs every lane of the wave.
DEVICE u32 wave_sum(u32 value) { return shuffle_bits(wave_scan(value), WAVE - 1); }

// block_scan returns the sum over all lower threads, and in total that over the block. It needs
// every thread of the block, and has two barriers.
template <u32 block> DEVICE u32 block_scan(u32 value, u32 &total) {
	SHARED u32 sums[block / WAVE];
	u32 upto = wave_scan(value), below = upto - value;
	barrier();
	if (lane_id() == WAVE - 1) sums[wave_id()] = upto;
	barrier();
	total = 0;
	UNROLL for (u32 wave = 0; wave < block / WAVE; wave++) {
		below += wave < wave_id() ? sums[wave] : 0;
		total += sums[wave];
	}
	return below;
}
