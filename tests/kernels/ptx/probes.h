#pragma once

// Small kernels that between them use the whole of ptx.cuh. Each function queues one; pointers are the device's.

#include <cstdint>

#include "backend/cuda/boxes.h"
#include "backend/cuda/runtime.h"
#include "core/types.h"

namespace elman::test::probe {

using Word = std::uint32_t;

struct Converted {
  Word bf16_pair, f16_pair;  ///< The value in the low half and its negation in the high half.
  float from_f16_low, from_f16_high;
  float tf32, tanh, exp2, log2, inverse_root, reciprocal;
};
void convert(const float* values, Converted* results, int count, cuda::CudaStream& stream);

inline constexpr int kExchangeThreads = 64;
struct Exchanged {
  int block_x, block_y, grid_x, grid_y, threads;
  int from_mirror_thread;  ///< Through shared memory: the index of thread `threads - 1 - own`.
  int from_lane_5;         ///< A thread's index.
  double from_xor_9;       ///< A thread's index, over three.
  Word multiples_of_3;     ///< Which of the warp's threads have such an index.
  int lowest_multiple_of_3;
};
/// A result for each thread, block after block along x and then y. Block number b sets bit b of `*blocks_seen`.
void exchange(Exchanged* results, Word* blocks_seen, int blocks_x, int blocks_y, cuda::CudaStream& stream);

inline constexpr int kCopyWords = 32 * 7;
/// Copies kCopyWords by way of shared memory: 32 pieces of 16 bytes, then of 8, then of 4. Every third piece of each
/// size, from the first, is not valid.
void copy_async(const Word* from, Word* to, cuda::CudaStream& stream);

/// Copies the box at a byte and row of `from` to shared memory, and from there to `to` as it lies.
void copy_box(const cuda::BoxedBytes& from, int first_byte, int first_row, Word* to, cuda::CudaStream& stream);

/// Copies the first box of plane 1 to both blocks of a cluster, and from each in turn to `to`.
void share_box(const cuda::BoxedBytes& from, Word* to, cuda::CudaStream& stream);

/// `rows` is 32 rows of 16 bytes, of which lane l gives row 31 - l. Each lane writes its four words.
void load_matrices(const Word* rows, Word* loaded, bool transposed, cuda::CudaStream& stream);

/// c += a b', all row-major. The operands are in the precision's own format.
struct Product {
  const Word* a;
  const Word* b;
  float* c;
};
/// c is 16 by 8, and the operands' rows have 32 bytes.
void mma(Precision precision, const Product& product, cuda::CudaStream& stream);
bool has_warpgroup_mma(Word* scratch, cuda::CudaStream& stream);
/// c is 128 by `columns`, 64 or 128, and the operands' rows have 128 bytes.
void warpgroup_mma(Precision precision, int columns, const Product& product, cuda::CudaStream& stream);

/// Each thread holds four words. In every round it passes them to the same thread of the next block of its ring, which
/// triples them and adds its own block's number.
struct Ring {
  static constexpr int kThreads = 64, kRounds = 5;
  Word* words;  ///< [blocks, kThreads, 4]
  int blocks, ring_blocks;
};
/// A ring is a cluster, and its sends have `words_at_once` words: 2 or 4.
void pass_in_clusters(const Ring& ring, int words_at_once, cuda::CudaStream& stream);
/// A ring is a cluster, and each block loads from the one before it.
void pass_by_loading_in_clusters(const Ring& ring, cuda::CudaStream& stream);
/// Each round is a launch that overlaps the last. `spare` is as large as `ring.words`.
void pass_between_kernels(const Ring& ring, Word* spare, cuda::CudaStream& stream);
/// `mail` is as below, and starts as ptx::kUnwritten.
void pass_by_polling_in_grid(const Ring& ring, Word* mail, cuda::CudaStream& stream);
/// `mail` is [kRounds, blocks, kThreads, 4], and `counters` has a zero for each block.
void pass_in_grid(const Ring& ring, Word* mail, Word* counters, cuda::CudaStream& stream);

}  // namespace elman::test::probe
