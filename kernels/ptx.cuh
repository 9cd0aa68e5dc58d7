#pragma once

// The kernels' whole vocabulary: every built-in variable, intrinsic and line of inline PTX. The emulator supplies its
// own version of this file, which is what lets a host compiler build and run the kernels.

#include <cstddef>
#include <cstdint>

#include "tensor_map.h"

#define ELMAN_DEVICE __device__ __forceinline__
/// Declares a kernel of at most `threads` threads, of which `blocks` blocks must fit one SM's registers.
#define ELMAN_KERNEL(threads, blocks) __global__ __launch_bounds__(threads, blocks) void
/// Marks a kernel's one parameter, so that references to it do not force a copy.
#define ELMAN_PARAMETER const __grid_constant__
#define ELMAN_UNROLL _Pragma("unroll")
#define ELMAN_NO_UNROLL _Pragma("unroll 1")

#ifdef __CUDA_ARCH__
#define ELMAN_ARCH (__CUDA_ARCH__ / 10)
#else
#define ELMAN_ARCH 0
#endif

// Each emits its instruction only where the target has it.
#if ELMAN_ARCH >= 80
#define ELMAN_SM80(...) asm volatile(__VA_ARGS__)
#else
#define ELMAN_SM80(...) __trap()
#endif
#if ELMAN_ARCH >= 90
#define ELMAN_SM90(...) asm volatile(__VA_ARGS__)
#else
#define ELMAN_SM90(...) __trap()
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define ELMAN_SM90A(...) asm volatile(__VA_ARGS__)
#else
#define ELMAN_SM90A(...) __trap()
#endif

namespace elman::ptx {

using Word = std::uint32_t;

/// kCount registers that move to and from memory in one access: 1, 2 or 4.
template <int kCount>
struct alignas(4 * kCount) Words {
  Word at[kCount];
};

// The target. These are constants here, so a branch on them costs nothing and drops the other side's code.

/// The compute capability that this code was compiled for, as in 80.
ELMAN_DEVICE int arch() { return ELMAN_ARCH; }

/// These are for launch bounds alone, which the emulator ignores.
inline constexpr int kCompiledArch = ELMAN_ARCH;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool kCompiledForWarpgroups = true;
#else
inline constexpr bool kCompiledForWarpgroups = false;
#endif
ELMAN_DEVICE bool has_warpgroup_mma() { return kCompiledForWarpgroups; }

// Where a thread is. Blocks are one-dimensional, and clusters lie along x.

ELMAN_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
ELMAN_DEVICE int block_threads() { return static_cast<int>(blockDim.x); }
ELMAN_DEVICE int block_x() { return static_cast<int>(blockIdx.x); }
ELMAN_DEVICE int block_y() { return static_cast<int>(blockIdx.y); }
ELMAN_DEVICE int grid_x() { return static_cast<int>(gridDim.x); }
ELMAN_DEVICE int grid_y() { return static_cast<int>(gridDim.y); }

/// The launch's dynamic shared memory, aligned to 16 bytes. There is no other kind.
ELMAN_DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(16) std::byte dynamic_shared[];
  return dynamic_shared;
}

/// A pointer into shared memory as the hardware numbers it.
ELMAN_DEVICE Word shared_address(const void* pointer) { return static_cast<Word>(__cvta_generic_to_shared(pointer)); }

ELMAN_DEVICE std::byte* shared_pointer(Word address) {
  return static_cast<std::byte*>(__cvta_shared_to_generic(address));
}

[[noreturn]] ELMAN_DEVICE void trap() {
  __trap();
  __builtin_unreachable();
}

// Barriers and exchanges. Every thread of the block, or every lane of the warp, must take part.

ELMAN_DEVICE void sync_block() { __syncthreads(); }
/// As sync_block, for warps that reach it in different places of the code.
ELMAN_DEVICE void sync_specialised_warps() { asm volatile("barrier.sync 1;" ::: "memory"); }
ELMAN_DEVICE void sync_warp() { __syncwarp(); }

/// `Value` is float, double, int or Word.
template <class Value>
ELMAN_DEVICE Value shuffle(Value value, int lane) {
  return __shfl_sync(~0U, value, lane);
}
template <class Value>
ELMAN_DEVICE Value shuffle_xor(Value value, int mask) {
  return __shfl_xor_sync(~0U, value, mask);
}
ELMAN_DEVICE Word ballot(bool vote) { return __ballot_sync(~0U, vote); }

/// True in one lane, always the same; sm_90. Unlike a test of the lane's number, it tells the compiler that what
/// follows runs in one thread, which spares a loop round each bulk copy.
ELMAN_DEVICE bool elect() {
  Word elected = 0;
  ELMAN_SM90("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

// Bits and numbers. A packed word holds its first element in the low half. Packing rounds to nearest even.

/// The position of the lowest set bit, of which there must be one.
ELMAN_DEVICE int lowest_bit(Word bits) { return __ffs(static_cast<int>(bits)) - 1; }
ELMAN_DEVICE float as_float(Word bits) { return __uint_as_float(bits); }
ELMAN_DEVICE Word as_word(float value) { return __float_as_uint(value); }

ELMAN_DEVICE Word pack_bf16(float low, float high) {
  Word packed = 0;
#if ELMAN_ARCH >= 80
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
#else
  const auto round = [](float value) {
    const Word bits = as_word(value);
    return value != value ? 0x7fffU : (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16;
  };
  packed = round(low) | round(high) << 16;
#endif
  return packed;
}

ELMAN_DEVICE Word pack_f16(float low, float high) {
  Word packed = 0;
#if ELMAN_ARCH >= 80
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
#else
  asm("{ .reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h}; }"
      : "=r"(packed)
      : "f"(low), "f"(high));
#endif
  return packed;
}

ELMAN_DEVICE void unpack_f16(Word packed, float& low, float& high) {
  asm("{ .reg .f16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }"
      : "=f"(low), "=f"(high)
      : "r"(packed));
}

/// Rounds to nearest, ties away from zero. Tensor cores would truncate instead. Before sm_80 it changes nothing.
ELMAN_DEVICE float round_to_tf32(float value) {
  Word rounded = as_word(value);
#if ELMAN_ARCH >= 80
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(value));
#endif
  return as_float(rounded);
}

/// One special-function instruction each. tanh's relative error is up to 2^-11; the others' is about 2^-22.
ELMAN_DEVICE float fast_tanh(float value) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(value));
  return value;
}
ELMAN_DEVICE float fast_exp2(float value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}
ELMAN_DEVICE float fast_log2(float value) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}
ELMAN_DEVICE float fast_inverse_root(float value) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}
ELMAN_DEVICE float fast_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

/// base + index * stride in global memory, in one instruction. Left to itself, the compiler widens both factors first.
ELMAN_DEVICE std::byte* index_bytes(const void* base, int index, int stride) {
  std::byte* address = nullptr;
  asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(index), "r"(stride), "l"(base));
  __builtin_assume(__isGlobal(address));
  return address;
}

#define ELMAN_IF(condition, instruction) "{ .reg .pred p; setp.ne.b32 p, " condition ", 0; @p " instruction "; }"

/// Stays one access, and never a branch. The compiler may split a plain store into words where two branches end in
/// similar ones.
template <int kCount>
ELMAN_DEVICE void store_global(void* global, const Words<kCount>& value, bool wanted = true) {
  if constexpr (kCount == 4) {
    asm volatile(ELMAN_IF("%1", "st.global.v4.b32 [%0], {%2, %3, %4, %5}")::"l"(global), "r"(Word{wanted}),
                 "r"(value.at[0]), "r"(value.at[1]), "r"(value.at[2]), "r"(value.at[3])
                 : "memory");
  } else if constexpr (kCount == 2) {
    asm volatile(ELMAN_IF("%1", "st.global.v2.b32 [%0], {%2, %3}")::"l"(global), "r"(Word{wanted}), "r"(value.at[0]),
                 "r"(value.at[1])
                 : "memory");
  } else {
    asm volatile(ELMAN_IF("%1", "st.global.b32 [%0], %2")::"l"(global), "r"(Word{wanted}), "r"(value.at[0]) : "memory");
  }
}

/// Asks for a line to be brought into L2. It changes no result.
ELMAN_DEVICE void prefetch(const void* global) { asm volatile("prefetch.global.L2 [%0];" ::"l"(global)); }

// Kernels that overlap on one stream: see LaunchShape::overlaps. Before sm_90 these do nothing.

/// Waits until the kernel before has ended; then sees what it wrote. Some thread of every block must call it.
ELMAN_DEVICE void await_previous_kernel() {
#if ELMAN_ARCH >= 90
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The kernel after may start once a thread of every block has called this, or the block has exited.
ELMAN_DEVICE void release_next_kernel() {
#if ELMAN_ARCH >= 90
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Global memory that other blocks use during the launch.

ELMAN_DEVICE void atomic_or(Word* global, Word bits) { atomicOr(global, bits); }

/// Adds one, after making visible all that this thread has written or has synchronised with.
ELMAN_DEVICE void increment_release(Word* global) {
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(global) : "memory");
}

/// Spins until the counter has reached `target`, modulo 2^32; then sees what was released with it.
ELMAN_DEVICE void await_count(const Word* global, Word target) {
  Word count = 0;
  do {
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(global) : "memory");
  } while (static_cast<std::int32_t>(count - target) < 0);
}

/// A word that nobody has stored yet. It is a NaN in every format.
inline constexpr Word kUnwritten = ~0U;

/// Other blocks may load these 4 or 8 bytes at the same time, and get each word whole.
template <int kCount>
ELMAN_DEVICE void store_relaxed(void* global, const Words<kCount>& value) {
  static_assert(kCount == 1 || kCount == 2);
  if constexpr (kCount == 1) {
    asm volatile("st.relaxed.gpu.global.b32 [%0], %1;" ::"l"(global), "r"(value.at[0]) : "memory");
  } else {
    asm volatile("st.relaxed.gpu.global.v2.b32 [%0], {%1, %2};" ::"l"(global), "r"(value.at[0]), "r"(value.at[1])
                 : "memory");
  }
}

ELMAN_DEVICE Words<4> load_relaxed(const void* global) {
  Words<4> value;
  asm volatile("ld.relaxed.gpu.global.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(value.at[0]), "=r"(value.at[1]), "=r"(value.at[2]), "=r"(value.at[3])
               : "l"(global)
               : "memory");
  return value;
}

/// If a word of `value` is kUnwritten, loads it all again and returns true. Some thread must be going to store it.
ELMAN_DEVICE bool reload_unwritten(Words<4>& value, const void* global) {
  const bool again = max(max(value.at[0], value.at[1]), max(value.at[2], value.at[3])) == kUnwritten;
  asm volatile(ELMAN_IF("%5", "ld.relaxed.gpu.global.v4.b32 {%0, %1, %2, %3}, [%4]")
               : "+r"(value.at[0]), "+r"(value.at[1]), "+r"(value.at[2]), "+r"(value.at[3])
               : "l"(global), "r"(Word{again})
               : "memory");
  return again;
}

// Asynchronous copies from global to shared memory; sm_80. The bytes land at any time up to the wait, and other
// threads need a barrier after that.

/// kBytes is 4, 8 or 16, and aligns both pointers. If not `valid`, writes zeros and reads nothing.
template <int kBytes>
ELMAN_DEVICE void copy_async(void* shared, const void* global, bool valid = true) {
  if constexpr (kBytes == 16) {
    ELMAN_SM80("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
               "r"(valid ? 16 : 0) : "memory");
  } else {
    ELMAN_SM80("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared_address(shared)), "l"(global),
               "r"(valid ? kBytes : 0), "n"(kBytes) : "memory");
  }
}

/// If not `wanted`, does nothing, and never by a branch.
template <int kBytes>
ELMAN_DEVICE void copy_async_if(bool wanted, void* shared, const void* global) {
  if constexpr (kBytes == 16) {
    ELMAN_SM80(ELMAN_IF("%2", "cp.async.cg.shared.global [%0], [%1], 16")::"r"(shared_address(shared)), "l"(global),
               "r"(Word{wanted}) : "memory");
  } else {
    ELMAN_SM80(ELMAN_IF("%2", "cp.async.ca.shared.global [%0], [%1], %3")::"r"(shared_address(shared)), "l"(global),
               "r"(Word{wanted}), "n"(kBytes) : "memory");
  }
}

/// Closes this thread's current group of copies, which may be empty.
ELMAN_DEVICE void commit_copies() { ELMAN_SM80("cp.async.commit_group;" :: : "memory"); }

/// Waits for all of this thread's groups but the latest kPending.
template <int kPending>
ELMAN_DEVICE void await_copies() {
  ELMAN_SM80("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Warp-wide matrix instructions, with the PTX manual's fragment layouts; sm_80.

/// ldmatrix.x4: lane l gives the address of row l % 8 of matrix l / 8, 16 bytes in shared memory.
ELMAN_DEVICE Words<4> load_matrices(const void* row) {
  Words<4> m{};
  ELMAN_SM80("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(m.at[0]), "=r"(m.at[1]),
             "=r"(m.at[2]), "=r"(m.at[3]) : "r"(shared_address(row)) : "memory");
  return m;
}

ELMAN_DEVICE Words<4> load_matrices_transposed(const void* row) {
  Words<4> m{};
  ELMAN_SM80("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(m.at[0]), "=r"(m.at[1]),
             "=r"(m.at[2]), "=r"(m.at[3]) : "r"(shared_address(row)) : "memory");
  return m;
}

enum class Operand { bf16, f16, tf32 };

#define ELMAN_MMA(shape_and_types)                                                                                 \
  ELMAN_SM80("mma.sync.aligned." shape_and_types                                                                   \
             ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "                                                 \
             "{%0, %1, %2, %3};" : "+f"(c[0]),                                                                     \
             "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b0), \
             "r"(b1))

/// c += a b, for 16 rows, 8 columns and 32 bytes of depth: m16n8k16, or m16n8k8 in tf32.
template <Operand kOperand>
ELMAN_DEVICE void mma(float (&c)[4], const Words<4>& a, Word b0, Word b1) {
  if constexpr (kOperand == Operand::bf16) ELMAN_MMA("m16n8k16.row.col.f32.bf16.bf16");
  if constexpr (kOperand == Operand::f16) ELMAN_MMA("m16n8k16.row.col.f32.f16.f16");
  if constexpr (kOperand == Operand::tf32) ELMAN_MMA("m16n8k8.row.col.f32.tf32.tf32");
}

// Warpgroup matrix instructions; only where has_warpgroup_mma(). Four consecutive warps take part.

/// Between this thread's accesses to shared memory, and the barrier after which a warpgroup product or copy_box uses
/// them. Unlike the rest it needs only sm_90.
ELMAN_DEVICE void fence_for_bulk_access() { ELMAN_SM90("fence.proxy.async.shared::cta;" :: : "memory"); }

/// Between acquiring what other blocks have stored in global memory, and a copy_box of it. It too needs only sm_90.
ELMAN_DEVICE void fence_global_for_bulk_access() { ELMAN_SM90("fence.proxy.async.global;" :: : "memory"); }

/// Gives back the warpgroup's registers beyond kCount for each thread, or waits to get that many from what others of
/// the block have given back. A block starts with all that its launch bounds allow.
template <int kCount>
ELMAN_DEVICE void lower_registers() {
  ELMAN_SM90A("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount>
ELMAN_DEVICE void raise_registers() {
  ELMAN_SM90A("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

/// Before a batch of products, once the accumulators have been written by anything else.
ELMAN_DEVICE void begin_warpgroup_products() { ELMAN_SM90A("wgmma.fence.sync.aligned;" :: : "memory"); }
ELMAN_DEVICE void commit_warpgroup_products() { ELMAN_SM90A("wgmma.commit_group.sync.aligned;" :: : "memory"); }

/// Waits for all batches but the latest kPending. Until then their operands must not change, and until none is pending
/// the accumulators must not be read.
template <int kPending, int kTiles>
ELMAN_DEVICE void await_warpgroup_products(float (&c)[kTiles][4]) {
  ELMAN_SM90A("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
  if constexpr (kPending == 0) {
    // The compiler must not move a use of the accumulators above the wait.
    ELMAN_UNROLL
    for (int t = 0; t < kTiles; ++t)
      asm volatile("" : "+f"(c[t][0]), "+f"(c[t][1]), "+f"(c[t][2]), "+f"(c[t][3])::"memory");
  }
}

/// The descriptor of rows that are 128 bytes apart, with the 128-byte swizzle: 8 rows span 1024 bytes.
ELMAN_DEVICE std::uint64_t swizzled_rows_descriptor(const void* shared, int depth) {
  const Word low = ((shared_address(shared) & 0x3ffff) >> 4 | 1U << 16) + (depth >> 4);
  return low | (1024ULL >> 4) << 32 | 1ULL << 62;
}

#define ELMAN_TILE(t) "+f"(c[t][0]), "+f"(c[t][1]), "+f"(c[t][2]), "+f"(c[t][3])
#define ELMAN_TILES_2 ELMAN_TILE(0), ELMAN_TILE(1)
#define ELMAN_FOUR_TILES(t) ELMAN_TILE(t), ELMAN_TILE((t) + 1), ELMAN_TILE((t) + 2), ELMAN_TILE((t) + 3)
#define ELMAN_TILES_4 ELMAN_FOUR_TILES(0)
#define ELMAN_TILES_6 ELMAN_TILES_4, ELMAN_TILE(4), ELMAN_TILE(5)
#define ELMAN_TILES_8 ELMAN_TILES_4, ELMAN_FOUR_TILES(4)
#define ELMAN_TILES_12 ELMAN_TILES_8, ELMAN_FOUR_TILES(8)
#define ELMAN_TILES_16 ELMAN_TILES_12, ELMAN_FOUR_TILES(12)
#define ELMAN_TILES_24 ELMAN_TILES_16, ELMAN_FOUR_TILES(16), ELMAN_FOUR_TILES(20)
#define ELMAN_TILES_32 ELMAN_TILES_24, ELMAN_FOUR_TILES(24), ELMAN_FOUR_TILES(28)
#define ELMAN_SUMS_2 "%0, %1, %2, %3, %4, %5, %6, %7"
#define ELMAN_SUMS_4 ELMAN_SUMS_2 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define ELMAN_SUMS_6 ELMAN_SUMS_4 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define ELMAN_SUMS_8 ELMAN_SUMS_6 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define ELMAN_SUMS_12 ELMAN_SUMS_8 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define ELMAN_SUMS_16 ELMAN_SUMS_12 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define ELMAN_SUMS_24                                                                \
  ELMAN_SUMS_16                                                                      \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define ELMAN_SUMS_32                                                                            \
  ELMAN_SUMS_24                                                                                  \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define ELMAN_WGMMA_OF(tiles, shape_and_types, descriptors, transposes)                         \
  if constexpr (kTiles == (tiles)) {                                                            \
    ELMAN_SM90A("wgmma.mma_async.sync.aligned." shape_and_types " {" ELMAN_SUMS_##tiles         \
                "}, " descriptors ", 1, 1, 1" transposes ";" : ELMAN_TILES_##tiles : "l"(of_a), \
                "l"(of_b));                                                                     \
  }
#define ELMAN_WGMMA(depth_and_types, transposes)                             \
  do {                                                                       \
    ELMAN_WGMMA_OF(2, "m64n16" depth_and_types, "%8, %9", transposes);       \
    ELMAN_WGMMA_OF(4, "m64n32" depth_and_types, "%16, %17", transposes);     \
    ELMAN_WGMMA_OF(6, "m64n48" depth_and_types, "%24, %25", transposes);     \
    ELMAN_WGMMA_OF(8, "m64n64" depth_and_types, "%32, %33", transposes);     \
    ELMAN_WGMMA_OF(12, "m64n96" depth_and_types, "%48, %49", transposes);    \
    ELMAN_WGMMA_OF(16, "m64n128" depth_and_types, "%64, %65", transposes);   \
    ELMAN_WGMMA_OF(24, "m64n192" depth_and_types, "%96, %97", transposes);   \
    ELMAN_WGMMA_OF(32, "m64n256" depth_and_types, "%128, %129", transposes); \
  } while (false)

/// Starts c += a b', for 64 rows of `a`, 8 kTiles rows of `b` and 32 bytes of depth.
///
/// Rows are 128 bytes apart, and the 16-byte piece p of row r lies at piece p ^ (r % 8). `a` and `b` are a multiple of
/// 1024 in shared_address, and `depth` is 0, 32, 64 or 96. Warp w of the group gets rows 16 w to 16 w + 15,
/// and c[t] is laid out like mma's accumulator for columns 8 t to 8 t + 7.
template <Operand kOperand, int kTiles>
ELMAN_DEVICE void warpgroup_mma(float (&c)[kTiles][4], const void* a, const void* b, int depth) {
  static_assert((kTiles % 2 == 0 && kTiles <= 8) || kTiles == 12 || (kTiles % 8 == 0 && kTiles <= 32));
  [[maybe_unused]] const std::uint64_t of_a = swizzled_rows_descriptor(a, depth),
                                       of_b = swizzled_rows_descriptor(b, depth);
  if constexpr (kOperand == Operand::bf16) ELMAN_WGMMA("k16.f32.bf16.bf16", ", 0, 0");
  if constexpr (kOperand == Operand::f16) ELMAN_WGMMA("k16.f32.f16.f16", ", 0, 0");
  if constexpr (kOperand == Operand::tf32) ELMAN_WGMMA("k8.f32.tf32.tf32", "");
}

// Clusters; sm_90.

/// A barrier for every thread of the cluster. It holds a GPU-wide fence, so keep it out of loops.
ELMAN_DEVICE void sync_cluster() {
  ELMAN_SM90("barrier.cluster.arrive.release;\n\tbarrier.cluster.wait.acquire;" :: : "memory");
}

/// The same place in the shared memory of the cluster's block `rank`. Byte offsets may be added to the result.
ELMAN_DEVICE Word peer_address(const void* shared, int rank) {
  Word address = 0;
#if ELMAN_ARCH >= 90
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(shared)), "r"(rank));
#endif
  return address;
}

/// Reads 16 bytes at a peer_address. That block must not exit before a further sync_cluster.
ELMAN_DEVICE Words<4> load_from_peer(Word address) {
  Words<4> value{};
  ELMAN_SM90("ld.shared::cluster.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(value.at[0]), "=r"(value.at[1]),
             "=r"(value.at[2]), "=r"(value.at[3]) : "r"(address) : "memory");
  return value;
}

// Barriers in shared memory, and the transfers that they count; sm_90.

/// An mbarrier. A phase ends once it has had its arrivals, and all the bytes that they expect have been sent, in
/// either order. Phases are numbered from zero.
using ByteBarrier = std::uint64_t;

/// One thread calls this. The block may use the barrier after the next sync_block, and its peers after the next
/// sync_cluster.
ELMAN_DEVICE void init_barrier(ByteBarrier* barrier, int arrivals = 1) {
  ELMAN_SM90(
      "mbarrier.init.shared::cta.b64 [%0], %1;\n\tfence.mbarrier_init.release.cluster;" ::"r"(shared_address(barrier)),
      "r"(arrivals) : "memory");
}

ELMAN_DEVICE void arrive(ByteBarrier* barrier) {
  ELMAN_SM90("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

/// Arrives at a peer_address. It orders none of this thread's stores, but may say that its reading has ended.
ELMAN_DEVICE void arrive_at_peer(Word peer_barrier) {
  ELMAN_SM90("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(peer_barrier) : "memory");
}

/// An arrival.
ELMAN_DEVICE void expect_bytes(ByteBarrier* barrier, Word bytes) {
  ELMAN_SM90("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
             "r"(bytes) : "memory");
}

/// Who may have written what a wait makes visible.
enum class Scope { block, cluster };

#define ELMAN_TRY_WAIT(scope)                                                                                     \
  ELMAN_SM90("{ .reg .pred p; mbarrier.try_wait.parity.acquire." scope                                            \
             ".shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }" : "=r"(over) : "r"(shared_address(barrier)), \
             "r"(parity) : "memory")

/// Waits until the current phase's parity is no longer `parity`; then sees the bytes that it counted.
template <Scope kScope = Scope::cluster>
ELMAN_DEVICE void await_phase(ByteBarrier* barrier, Word parity) {
  Word over = 0;
  do {
    if constexpr (kScope == Scope::block) ELMAN_TRY_WAIT("cta");
    if constexpr (kScope == Scope::cluster) ELMAN_TRY_WAIT("cluster");
  } while (!over);
}

#define ELMAN_SEND "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes"

/// st.async: stores 8 or 16 bytes in a block of the cluster, and counts them on a barrier of that same block.
template <int kCount>
ELMAN_DEVICE void send(Word peer_data, const Words<kCount>& value, Word peer_barrier) {
  static_assert(kCount == 2 || kCount == 4);
  if constexpr (kCount == 2) {
    ELMAN_SM90(ELMAN_SEND ".v2.b32 [%0], {%2, %3}, [%1];" ::"r"(peer_data), "r"(peer_barrier), "r"(value.at[0]),
               "r"(value.at[1]) : "memory");
  } else {
    ELMAN_SM90(ELMAN_SEND ".v4.b32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(peer_data), "r"(peer_barrier), "r"(value.at[0]),
               "r"(value.at[1]), "r"(value.at[2]), "r"(value.at[3]) : "memory");
  }
}

// A copy into the block's own memory may be spelt either way. For sm_120 the cluster's form becomes a call into the
// driver, with a stack frame for every thread that the GPU can hold; nvcc knows the other from 12.8 on.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define ELMAN_OWN_SHARED "shared::cta"
#else
#define ELMAN_OWN_SHARED "shared::cluster"
#endif

/// Copies a box of the map to a multiple of 1024 in shared_address, as warpgroup_mma wants its rows, and counts all of
/// its bytes on the barrier. What lies outside the tensor is zero.
ELMAN_DEVICE void copy_box(void* shared, const TensorMap& map, int first_byte, int first_row, ByteBarrier* barrier,
                           int first_plane = 0) {
  ELMAN_SM90("cp.async.bulk.tensor.3d." ELMAN_OWN_SHARED
             ".global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], "
             "[%5];" ::"r"(shared_address(shared)),
             "l"(&map), "r"(first_byte), "r"(first_row), "r"(first_plane), "r"(shared_address(barrier)) : "memory");
}

/// As copy_box, to the same place and barrier in each block of the cluster that has its bit in `ranks`. The box is read
/// only once. It needs has_warpgroup_mma(), since other GPUs are slow at it.
ELMAN_DEVICE void multicast_box(void* shared, const TensorMap& map, int first_byte, int first_row, ByteBarrier* barrier,
                                int first_plane, Word ranks) {
  ELMAN_SM90A(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(shared)),
      "l"(&map), "r"(first_byte), "r"(first_row), "r"(first_plane), "r"(shared_address(barrier)),
      "h"(static_cast<std::uint16_t>(ranks)) : "memory");
}

/// Asks for a map to be fetched ahead of its first use. It changes no result.
ELMAN_DEVICE void prefetch_map(const TensorMap& map) { ELMAN_SM90("prefetch.tensormap [%0];" ::"l"(&map)); }

}  // namespace elman::ptx
