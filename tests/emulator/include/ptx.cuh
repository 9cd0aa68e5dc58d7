#pragma once

// The emulator's twin of kernels/ptx.cuh, where the contracts are. Nearly all of it is out of line and nothing is
// unrolled, so that hundreds of kernel instances compile quickly.

// nvcc declares the C mathematical functions by itself.
#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include <cstddef>
#include <cstdint>

#include "tensor_map.h"

#define ELMAN_DEVICE inline
#define ELMAN_KERNEL(threads, blocks) void
#define ELMAN_PARAMETER const
#define ELMAN_UNROLL
#define ELMAN_NO_UNROLL

namespace elman::ptx {

using Word = std::uint32_t;

template <int kCount>
struct alignas(4 * kCount) Words {
  Word at[kCount];
};

enum class Operand : std::uint8_t { bf16, f16, tf32 };
enum class Scope : std::uint8_t { block, cluster };
using ByteBarrier = std::uint64_t;

/// What the templates below come down to.
namespace untyped {
void shuffle(void* value, int bytes, int lane) noexcept;
void copy_async(void* shared, const void* global, int bytes, bool valid) noexcept;
void await_copies(int pending) noexcept;
void store_relaxed(void* global, const Word* words, int count) noexcept;
void mma(Operand operand, float* c, const Words<4>& a, Word b0, Word b1) noexcept;
void warpgroup_mma(Operand operand, int tiles, float* c, const void* a, const void* b) noexcept;
void await_warpgroup_products(int pending) noexcept;
void trade_registers() noexcept;
void send(Word peer_data, const Word* words, int count, Word peer_barrier) noexcept;
void await_phase(ByteBarrier* barrier, Word parity, Scope scope) noexcept;
}  // namespace untyped

int arch() noexcept;
inline constexpr int kCompiledArch = 90;
inline constexpr bool kCompiledForWarpgroups = true;
bool has_warpgroup_mma() noexcept;

int thread_index() noexcept;
int block_threads() noexcept;
int block_x() noexcept;
int block_y() noexcept;
int grid_x() noexcept;
int grid_y() noexcept;

std::byte* shared_memory() noexcept;
Word shared_address(const void* pointer) noexcept;
std::byte* shared_pointer(Word address) noexcept;
[[noreturn]] void trap() noexcept;

void sync_block() noexcept;
inline void sync_specialised_warps() { sync_block(); }
void sync_warp() noexcept;

template <class Value>
Value shuffle(Value value, int lane) {
  static_assert(sizeof(Value) == 4 || sizeof(Value) == 8);
  untyped::shuffle(&value, sizeof(Value), lane);
  return value;
}
template <class Value>
Value shuffle_xor(Value value, int mask) {
  return shuffle(value, thread_index() ^ mask);
}
Word ballot(bool vote) noexcept;
bool elect() noexcept;

int lowest_bit(Word bits) noexcept;
inline float as_float(Word bits) { return __builtin_bit_cast(float, bits); }
inline Word as_word(float value) { return __builtin_bit_cast(Word, value); }
Word pack_bf16(float low, float high) noexcept;
Word pack_f16(float low, float high) noexcept;
void unpack_f16(Word packed, float& low, float& high) noexcept;
float round_to_tf32(float value) noexcept;
float fast_tanh(float value) noexcept;
float fast_exp2(float value) noexcept;
float fast_log2(float value) noexcept;
float fast_inverse_root(float value) noexcept;
float fast_reciprocal(float value) noexcept;

/// It may lie outside every allocation, as long as it is not used.
inline std::byte* index_bytes(const void* base, int index, int stride) {
  const auto offset = static_cast<std::uintptr_t>(std::intptr_t{index} * stride);
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(base) +
                                      offset);  // NOLINT(performance-no-int-to-ptr)
}

template <int kCount>
void store_global(void* global, const Words<kCount>& value, bool wanted = true) {
  if (wanted) *static_cast<Words<kCount>*>(global) = value;
}
void prefetch(const void* global) noexcept;

void await_previous_kernel() noexcept;
void release_next_kernel() noexcept;

void atomic_or(Word* global, Word bits) noexcept;
void increment_release(Word* global) noexcept;
void await_count(const Word* global, Word target) noexcept;
inline constexpr Word kUnwritten = ~0U;
template <int kCount>
void store_relaxed(void* global, const Words<kCount>& value) {
  static_assert(kCount == 1 || kCount == 2);
  untyped::store_relaxed(global, value.at, kCount);
}
Words<4> load_relaxed(const void* global) noexcept;
bool reload_unwritten(Words<4>& value, const void* global) noexcept;

template <int kBytes>
void copy_async(void* shared, const void* global, bool valid = true) {
  static_assert(kBytes == 4 || kBytes == 8 || kBytes == 16);
  untyped::copy_async(shared, global, kBytes, valid);
}
template <int kBytes>
void copy_async_if(bool wanted, void* shared, const void* global) {
  if (wanted) copy_async<kBytes>(shared, global);
}
void commit_copies() noexcept;
template <int kPending>
void await_copies() {
  untyped::await_copies(kPending);
}

Words<4> load_matrices(const void* row) noexcept;
Words<4> load_matrices_transposed(const void* row) noexcept;
template <Operand kOperand>
void mma(float (&c)[4], const Words<4>& a, Word b0, Word b1) {
  untyped::mma(kOperand, c, a, b0, b1);
}

void fence_for_bulk_access() noexcept;
inline void fence_global_for_bulk_access() { fence_for_bulk_access(); }
template <int kCount>
void lower_registers() {
  untyped::trade_registers();
}
template <int kCount>
void raise_registers() {
  untyped::trade_registers();
}
void begin_warpgroup_products() noexcept;
void commit_warpgroup_products() noexcept;
template <int kPending, int kTiles>
void await_warpgroup_products(float (& /*c*/)[kTiles][4]) {
  untyped::await_warpgroup_products(kPending);
}
template <Operand kOperand, int kTiles>
void warpgroup_mma(float (&c)[kTiles][4], const void* a, const void* b, int depth) {
  static_assert((kTiles % 2 == 0 && kTiles <= 8) || kTiles == 12 || (kTiles % 8 == 0 && kTiles <= 32));
  untyped::warpgroup_mma(kOperand, kTiles, c[0], static_cast<const std::byte*>(a) + depth,
                         static_cast<const std::byte*>(b) + depth);
}

void sync_cluster() noexcept;
Word peer_address(const void* shared, int rank) noexcept;
Words<4> load_from_peer(Word address) noexcept;

void init_barrier(ByteBarrier* barrier, int arrivals = 1) noexcept;
void arrive(ByteBarrier* barrier) noexcept;
void arrive_at_peer(Word peer_barrier) noexcept;
void expect_bytes(ByteBarrier* barrier, Word bytes) noexcept;
template <Scope kScope = Scope::cluster>
void await_phase(ByteBarrier* barrier, Word parity) {
  untyped::await_phase(barrier, parity, kScope);
}
template <int kCount>
void send(Word peer_data, const Words<kCount>& value, Word peer_barrier) {
  static_assert(kCount == 2 || kCount == 4);
  untyped::send(peer_data, value.at, kCount, peer_barrier);
}
void copy_box(void* shared, const TensorMap& map, int first_byte, int first_row, ByteBarrier* barrier,
              int first_plane = 0) noexcept;
void multicast_box(void* shared, const TensorMap& map, int first_byte, int first_row, ByteBarrier* barrier,
                   int first_plane, Word ranks) noexcept;
inline void prefetch_map(const TensorMap& /*map*/) {}

}  // namespace elman::ptx
