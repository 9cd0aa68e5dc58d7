// The vocabulary's positions, barriers, exchanges and numbers.

#include <bit>
#include <cmath>
#include <cstring>
#include <ptx.cuh>

#include "backend/cuda/launch.h"
#include "emulator/machine.h"
#include "emulator/numbers.h"
#include "emulator/threads.h"

namespace elman::ptx {

using namespace emulator;

namespace {

struct Shuffle {
  std::uint64_t given = 0, taken = 0;
  int lane = 0;
};

void exchange(Warp& warp) {
  for (int lane = 0; lane < kLanes; ++lane) {
    auto& own = warp.operands_of<Shuffle>(lane);
    own.taken = warp.operands_of<Shuffle>(own.lane & (kLanes - 1)).given;
  }
}

void count_votes(Warp& warp) {
  Word votes = 0;
  for (int lane = 0; lane < kLanes; ++lane) votes |= warp.operands_of<Word>(lane) << lane;
  for (int lane = 0; lane < kLanes; ++lane) warp.operands_of<Word>(lane) = votes;
}

}  // namespace

int arch() noexcept { return compiled_arch(); }
bool has_warpgroup_mma() noexcept { return gpu().arch == 90; }

int thread_index() noexcept { return running->index; }
int block_threads() noexcept { return running->block->launch->shape.threads; }
int block_x() noexcept { return running->block->x; }
int block_y() noexcept { return running->block->y; }
int grid_x() noexcept { return static_cast<int>(running->block->launch->shape.blocks_x); }
int grid_y() noexcept { return static_cast<int>(running->block->launch->shape.blocks_y); }

std::byte* shared_memory() noexcept { return running->block->shared.bytes().data(); }

Word shared_address(const void* pointer) noexcept {
  return static_cast<Word>(static_cast<const std::byte*>(pointer) - running->block->shared_window.bytes().data());
}

std::byte* shared_pointer(Word address) noexcept { return running->block->shared_window.bytes().data() + address; }

void trap() noexcept { fault("trap"); }

void sync_block() noexcept {
  Block& block = *running->block;
  if (++block.at_block_barrier < block.launch->shape.threads) return wait_in("sync_block");
  block.at_block_barrier = 0;
  wake_block(block);
  give_way();
}

void sync_warp() noexcept {
  meet_warp("sync_warp", [](Warp& /*warp*/) {}, nullptr);
}

void untyped::shuffle(void* value, int bytes, int lane) noexcept {
  Shuffle own{.lane = lane};
  // Constant sizes keep these copies inline.
  bytes == 4 ? std::memcpy(&own.given, value, 4) : std::memcpy(&own.given, value, 8);
  meet_warp("shuffle", exchange, &own);
  bytes == 4 ? std::memcpy(value, &own.taken, 4) : std::memcpy(value, &own.taken, 8);
}

Word ballot(bool vote) noexcept {
  Word votes = vote ? 1 : 0;
  meet_warp("ballot", count_votes, &votes);
  return votes;
}

// Not lane 0, so that no kernel can count on that.
bool elect() noexcept {
  require_arch(90, "elect");
  return ballot(true) != 0 && running->lane() == 3;
}

int lowest_bit(Word bits) noexcept {
  if (bits == 0) fault("lowest_bit of zero");
  return std::countr_zero(bits);
}

Word pack_bf16(float low, float high) noexcept { return to_bf16(low) | to_bf16(high) << 16; }
Word pack_f16(float low, float high) noexcept { return to_f16(low) | to_f16(high) << 16; }

void unpack_f16(Word packed, float& low, float& high) noexcept {
  low = from_f16(packed);
  high = from_f16(packed >> 16);
}

float round_to_tf32(float value) noexcept { return gpu().arch >= 80 ? to_tf32(value) : value; }

// As coarse as the instruction may be, within a factor of two, so that no kernel can count on more.
float fast_tanh(float value) noexcept {
  return std::isnan(value) ? value : as_float(round_off(as_word(std::tanh(value)), 12) << 12);
}

float fast_exp2(float value) noexcept { return value < -126 ? 0 : std::exp2(value); }

float fast_log2(float value) noexcept { return std::log2(value); }

float fast_inverse_root(float value) noexcept { return fast_reciprocal(std::sqrt(value)); }

float fast_reciprocal(float value) noexcept {
  const auto flushed = [](float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; };
  return flushed(1 / flushed(value));
}

}  // namespace elman::ptx
