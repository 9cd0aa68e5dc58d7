#include <ptx.cuh>
#include <utility>

#include "backend/cuda/launch.h"
#include "kernels/ptx/probes.h"

namespace elman::test::probe {
namespace {

using ptx::Operand;
using Piece = ptx::Words<4>;

constexpr int kLanes = 32;

template <class Value>
ELMAN_DEVICE Value* shared_as() {
  return reinterpret_cast<Value*>(ptx::shared_memory());
}

template <class From, class To>
struct Transfer {
  const From* from;
  To* to;
};

ELMAN_KERNEL(1, 1) convert_one(ELMAN_PARAMETER Transfer<float, Converted> p) {
  const float value = p.from[ptx::block_x()];
  Converted& result = p.to[ptx::block_x()];
  result.bf16_pair = ptx::pack_bf16(value, -value);
  result.f16_pair = ptx::pack_f16(value, -value);
  ptx::unpack_f16(result.f16_pair, result.from_f16_low, result.from_f16_high);
  result.tf32 = ptx::round_to_tf32(ptx::as_float(ptx::as_word(value)));
  result.tanh = ptx::fast_tanh(value);
  result.exp2 = ptx::fast_exp2(value);
  result.log2 = ptx::fast_log2(value);
  result.inverse_root = ptx::fast_inverse_root(value);
  result.reciprocal = ptx::fast_reciprocal(value);
}

struct Exchange {
  Exchanged* results;
  Word* blocks_seen;
};

ELMAN_KERNEL(kExchangeThreads, 1) exchange_indices(ELMAN_PARAMETER Exchange p) {
  const int thread = ptx::thread_index(), block = ptx::block_y() * ptx::grid_x() + ptx::block_x();
  shared_as<int>()[thread] = thread;
  ptx::sync_block();
  const int mirrored = shared_as<int>()[ptx::block_threads() - 1 - thread];
  ptx::sync_warp();
  const Word votes = ptx::ballot(thread % 3 == 0);
  p.results[block * kExchangeThreads + thread] = {ptx::block_x(),
                                                  ptx::block_y(),
                                                  ptx::grid_x(),
                                                  ptx::grid_y(),
                                                  ptx::block_threads(),
                                                  mirrored,
                                                  ptx::shuffle(thread, 5),
                                                  ptx::shuffle_xor(thread / 3.0, 9),
                                                  votes,
                                                  ptx::lowest_bit(votes)};
  ptx::atomic_or(p.blocks_seen, 1U << block);
}

template <int kWords>
ELMAN_DEVICE void start_copy(const Word* from, int first) {
  const int lane = ptx::thread_index(), own = first + lane * kWords;
  ptx::copy_async<4 * kWords>(shared_as<Word>() + own, from + own, lane % 3 != 0);
  ptx::commit_copies();
}

template <int kPending>
ELMAN_DEVICE void finish_copy(Word* to, int first, int end) {
  ptx::await_copies<kPending>();
  ptx::sync_block();
  for (int i = first + ptx::thread_index(); i < end; i += kLanes) to[i] = shared_as<Word>()[i];
}

ELMAN_KERNEL(kLanes, 1) copy_in_three_groups(ELMAN_PARAMETER Transfer<Word, Word> p) {
  start_copy<4>(p.from, 0);
  start_copy<2>(p.from, 4 * kLanes);
  start_copy<1>(p.from, 6 * kLanes);
  finish_copy<2>(p.to, 0, 4 * kLanes);
  finish_copy<1>(p.to, 4 * kLanes, 6 * kLanes);
  finish_copy<0>(p.to, 6 * kLanes, kCopyWords);
}

template <bool kTransposed>
ELMAN_KERNEL(kLanes, 1)
load_four_matrices(ELMAN_PARAMETER Transfer<Word, Word> p) {
  const int lane = ptx::thread_index();
  shared_as<Piece>()[lane] = reinterpret_cast<const Piece*>(p.from)[lane];
  ptx::sync_block();
  const Piece* row = shared_as<Piece>() + (kLanes - 1 - lane);
  reinterpret_cast<Piece*>(p.to)[lane] = kTransposed ? ptx::load_matrices_transposed(row) : ptx::load_matrices(row);
}

/// The place in c of accumulator `index` of a tile of eight columns, for a warp that has 16 rows.
ELMAN_DEVICE int accumulator_place(int tile, int index, int columns) {
  const int warp = ptx::thread_index() / kLanes, lane = ptx::thread_index() % kLanes;
  return (16 * warp + lane / 4 + index / 2 * 8) * columns + 8 * tile + lane % 4 * 2 + index % 2;
}

template <Operand kOperand>
ELMAN_KERNEL(kLanes, 1)
multiply_in_warp(ELMAN_PARAMETER Product p) {
  const int own = ptx::thread_index() / 4 * 8 + ptx::thread_index() % 4;
  float c[4];
  for (int i = 0; i < 4; ++i) c[i] = p.c[accumulator_place(0, i, 8)];
  ptx::mma<kOperand>(c, {{p.a[own], p.a[own + 64], p.a[own + 4], p.a[own + 68]}}, p.b[own], p.b[own + 4]);
  for (int i = 0; i < 4; ++i) p.c[accumulator_place(0, i, 8)] = c[i];
}

ELMAN_KERNEL(1, 1) report_warpgroup_mma(Word* answer) { *answer = ptx::has_warpgroup_mma() ? 1 : 0; }

constexpr int kProductThreads = 256, kProductRows = 128, kRowBytes = 128, kSwizzleBytes = 1024;

ELMAN_DEVICE void copy_swizzled(std::byte* to, const Word* from, int rows) {
  for (int piece = ptx::thread_index(); piece < 8 * rows; piece += kProductThreads) {
    ptx::copy_async<16>(to + 16 * (piece ^ piece / 8 % 8), from + 4 * piece);
  }
}

template <Operand kOperand, int kTiles>
ELMAN_KERNEL(kProductThreads, 1)
multiply_in_warpgroups(ELMAN_PARAMETER Product p) {
  if (!ptx::has_warpgroup_mma()) ptx::trap();
  std::byte* a = ptx::shared_memory() + -ptx::shared_address(ptx::shared_memory()) % kSwizzleBytes;
  std::byte* b = a + kProductRows * kRowBytes;
  copy_swizzled(a, p.a, kProductRows);
  copy_swizzled(b, p.b, 8 * kTiles);
  ptx::commit_copies();
  float c[kTiles][4];
  ELMAN_UNROLL
  for (int i = 0; i < 4 * kTiles; ++i) c[i / 4][i % 4] = p.c[accumulator_place(i / 4, i % 4, 8 * kTiles)];
  ptx::await_copies<0>();
  ptx::fence_for_bulk_access();
  ptx::sync_block();

  const std::byte* own_rows = a + ptx::thread_index() / (4 * kLanes) * 64 * kRowBytes;
  ptx::begin_warpgroup_products();
  ELMAN_UNROLL
  for (int depth = 0; depth < kRowBytes; depth += 32) {
    ptx::warpgroup_mma<kOperand>(c, own_rows, b, depth);
    ptx::commit_warpgroup_products();
    ptx::await_warpgroup_products<1>(c);
  }
  ptx::await_warpgroup_products<0>(c);
  ELMAN_UNROLL
  for (int i = 0; i < 4 * kTiles; ++i) p.c[accumulator_place(i / 4, i % 4, 8 * kTiles)] = c[i / 4][i % 4];
}

ELMAN_DEVICE Piece& piece_of(Word* words, int block) {
  return reinterpret_cast<Piece*>(words)[block * Ring::kThreads + ptx::thread_index()];
}

ELMAN_DEVICE Piece after_receiving(Piece piece) {
  for (Word& word : piece.at) word = 3 * word + ptx::block_x();
  return piece;
}

struct Mailbox {
  Piece pieces[Ring::kThreads];
  ptx::ByteBarrier barrier;
};

template <int kWords>
ELMAN_KERNEL(Ring::kThreads, 1)
pass_by_sending(ELMAN_PARAMETER Ring ring) {
  const int thread = ptx::thread_index(), next = (ptx::block_x() + 1) % ring.ring_blocks;
  Mailbox& box = *shared_as<Mailbox>();
  if (thread == 0) ptx::init_barrier(&box.barrier);
  Piece own = piece_of(ring.words, ptx::block_x());
  for (Word round = 0; round < Ring::kRounds; ++round) {
    ptx::sync_cluster();
    for (int first = 0; first < 4; first += kWords) {
      ptx::Words<kWords> part;
      for (int i = 0; i < kWords; ++i) part.at[i] = own.at[first + i];
      ptx::send(ptx::peer_address(box.pieces, next) + 16 * thread + 4 * first, part,
                ptx::peer_address(&box.barrier, next));
    }
    if (thread == 0) ptx::expect_bytes(&box.barrier, sizeof(box.pieces));
    ptx::await_phase(&box.barrier, round % 2);
    own = after_receiving(box.pieces[thread]);
  }
  piece_of(ring.words, ptx::block_x()) = own;
  ptx::sync_cluster();
}

ELMAN_KERNEL(Ring::kThreads, 1) pass_by_loading(ELMAN_PARAMETER Ring ring) {
  const int last = (ptx::block_x() + ring.ring_blocks - 1) % ring.ring_blocks;
  Piece* shown = shared_as<Piece>() + ptx::thread_index();
  Piece own = piece_of(ring.words, ptx::block_x());
  for (int round = 0; round < Ring::kRounds; ++round) {
    *shown = own;
    ptx::sync_cluster();
    own = after_receiving(ptx::load_from_peer(ptx::peer_address(shown, last)));
    ptx::sync_cluster();
  }
  piece_of(ring.words, ptx::block_x()) = own;
}

struct Round {
  Ring ring;
  Word* to;
};

ELMAN_KERNEL(Ring::kThreads, 1) pass_once(ELMAN_PARAMETER Round p) {
  const int block = ptx::block_x(), rank = block % p.ring.ring_blocks;
  const int last = block - rank + (rank + p.ring.ring_blocks - 1) % p.ring.ring_blocks;
  const std::byte* from =
      ptx::index_bytes(&piece_of(p.ring.words, block), last - block, sizeof(Piece) * Ring::kThreads);
  ptx::prefetch(from);
  ptx::await_previous_kernel();
  ptx::release_next_kernel();
  ptx::copy_async_if<16>(true, shared_as<Piece>() + ptx::thread_index(), from);
  ptx::copy_async_if<8>(false, shared_as<Piece>() + ptx::thread_index(), p.to);
  ptx::commit_copies();
  ptx::await_copies<0>();
  ptx::store_global(&piece_of(p.to, block), after_receiving(shared_as<Piece>()[ptx::thread_index()]));
  ptx::store_global(&piece_of(p.to, block), Piece{}, false);
}

struct BoxTransfer {
  ptx::TensorMap from;
  int first_byte, first_row, bytes;
  Word* to;
};

/// The phase also needs an arrival from the second warp.
ELMAN_KERNEL(2 * kLanes, 1) copy_one_box(ELMAN_PARAMETER BoxTransfer p) {
  std::byte* box = ptx::shared_memory() + (-ptx::shared_address(ptx::shared_memory()) & (kSwizzleBytes - 1));
  auto* barrier = reinterpret_cast<ptx::ByteBarrier*>(box + p.bytes);
  if (ptx::thread_index() == 0) {
    ptx::prefetch_map(p.from);
    ptx::init_barrier(barrier, 2);
    ptx::fence_for_bulk_access();
  }
  ptx::sync_block();
  if (ptx::thread_index() == 0) {
    ptx::expect_bytes(barrier, p.bytes);
    ptx::copy_box(box, p.from, p.first_byte, p.first_row, barrier);
  }
  if (ptx::thread_index() == kLanes) ptx::arrive(barrier);
  ptx::await_phase<ptx::Scope::block>(barrier, 0);
  for (int i = ptx::thread_index(); i < p.bytes / 4; i += 2 * kLanes) p.to[i] = reinterpret_cast<Word*>(box)[i];
}

constexpr int kSharingThreads = 384;

/// In a cluster of two, block 1 waits for an arrival from block 0 and then copies the box of plane 1 to both. The
/// warpgroups trade registers first, and meet at a barrier that they reach in different places.
ELMAN_KERNEL(kSharingThreads, 1) share_one_box(ELMAN_PARAMETER BoxTransfer p) {
  if (!ptx::has_warpgroup_mma()) ptx::trap();
  std::byte* box = ptx::shared_memory() + (-ptx::shared_address(ptx::shared_memory()) & (kSwizzleBytes - 1));
  auto* landed = reinterpret_cast<ptx::ByteBarrier*>(box + p.bytes);
  ptx::ByteBarrier* asked = landed + 1;
  if (ptx::thread_index() == 0) {
    ptx::init_barrier(landed);
    ptx::init_barrier(asked);
    ptx::fence_for_bulk_access();
  }
  ptx::sync_cluster();
  if (ptx::thread_index() < 4 * kLanes) {
    ptx::lower_registers<56>();
    if (ptx::thread_index() < kLanes && ptx::elect()) {
      ptx::expect_bytes(landed, p.bytes);
      if (ptx::block_x() == 0) ptx::arrive_at_peer(ptx::peer_address(asked, 1));
      if (ptx::block_x() == 1) {
        ptx::await_phase<ptx::Scope::block>(asked, 0);
        ptx::fence_global_for_bulk_access();
        ptx::multicast_box(box, p.from, p.first_byte, p.first_row, landed, 1, 0b11);
      }
      ptx::await_phase<ptx::Scope::block>(landed, 0);
    }
    ptx::sync_specialised_warps();
  } else {
    ptx::raise_registers<224>();
    ptx::sync_specialised_warps();
    for (int i = ptx::thread_index() - 4 * kLanes; i < p.bytes / 4; i += 8 * kLanes) {
      p.to[ptx::block_x() * p.bytes / 4 + i] = reinterpret_cast<Word*>(box)[i];
    }
  }
  ptx::sync_cluster();
}

struct GridRing {
  Ring ring;
  Word* mail;
  Word* counters;
};

ELMAN_KERNEL(Ring::kThreads, 1) pass_by_counting(ELMAN_PARAMETER GridRing p) {
  const int block = ptx::block_x(), rank = block % p.ring.ring_blocks;
  const int next = block - rank + (rank + 1) % p.ring.ring_blocks;
  Piece own = piece_of(p.ring.words, block);
  for (int round = 0; round < Ring::kRounds; ++round) {
    ptx::store_global(&piece_of(p.mail, round * p.ring.blocks + next), own);
    ptx::sync_block();
    if (ptx::thread_index() == 0) {
      ptx::increment_release(p.counters + next);
      ptx::await_count(p.counters + block, round + 1);
    }
    ptx::sync_block();
    own = after_receiving(piece_of(p.mail, round * p.ring.blocks + block));
  }
  for (int half = 0; half < 4; half += 2) {
    ptx::store_global(piece_of(p.ring.words, block).at + half, ptx::Words<2>{{own.at[half], own.at[half + 1]}});
  }
}

ELMAN_KERNEL(Ring::kThreads, 1) pass_by_polling(ELMAN_PARAMETER GridRing p) {
  const int block = ptx::block_x(), rank = block % p.ring.ring_blocks;
  const int next = block - rank + (rank + 1) % p.ring.ring_blocks;
  Piece own = piece_of(p.ring.words, block);
  for (int round = 0; round < Ring::kRounds; ++round) {
    Word* to = piece_of(p.mail, round * p.ring.blocks + next).at;
    ptx::store_relaxed(to, ptx::Words<2>{{own.at[0], own.at[1]}});
    for (int word = 2; word < 4; ++word) ptx::store_relaxed(to + word, ptx::Words<1>{{own.at[word]}});
    const Piece* from = &piece_of(p.mail, round * p.ring.blocks + block);
    own = ptx::load_relaxed(from);
    while (ptx::reload_unwritten(own, from)) continue;
    own = after_receiving(own);
  }
  piece_of(p.ring.words, block) = own;
}

template <class Kernel>
Kernel for_precision(Precision precision, Kernel bf16, Kernel f16, Kernel tf32) {
  return precision == Precision::bf16 ? bf16 : precision == Precision::fp16 ? f16 : tf32;
}

template <int kTiles>
auto warpgroup_kernel(Precision precision) {
  return for_precision(precision, multiply_in_warpgroups<Operand::bf16, kTiles>,
                       multiply_in_warpgroups<Operand::f16, kTiles>, multiply_in_warpgroups<Operand::tf32, kTiles>);
}

}  // namespace

void convert(const float* values, Converted* results, int count, cuda::CudaStream& stream) {
  cuda::launch(convert_one, {.blocks_x = count, .threads = 1}, {values, results}, stream);
}

void exchange(Exchanged* results, Word* blocks_seen, int blocks_x, int blocks_y, cuda::CudaStream& stream) {
  cuda::launch(exchange_indices, {blocks_x, blocks_y, kExchangeThreads, sizeof(int) * kExchangeThreads},
               {results, blocks_seen}, stream);
}

void copy_async(const Word* from, Word* to, cuda::CudaStream& stream) {
  cuda::launch(copy_in_three_groups, {.threads = kLanes, .shared_bytes = sizeof(Word) * kCopyWords}, {from, to},
               stream);
}

void load_matrices(const Word* rows, Word* loaded, bool transposed, cuda::CudaStream& stream) {
  cuda::launch(transposed ? load_four_matrices<true> : load_four_matrices<false>,
               {.threads = kLanes, .shared_bytes = sizeof(Piece) * kLanes}, {rows, loaded}, stream);
}

void mma(Precision precision, const Product& product, cuda::CudaStream& stream) {
  cuda::launch(for_precision(precision, multiply_in_warp<Operand::bf16>, multiply_in_warp<Operand::f16>,
                             multiply_in_warp<Operand::tf32>),
               {.threads = kLanes}, product, stream);
}

bool has_warpgroup_mma(Word* scratch, cuda::CudaStream& stream) {
  cuda::launch(report_warpgroup_mma, {.threads = 1}, scratch, stream);
  Word answer = 0;
  stream.copy_bytes(&answer, scratch, sizeof(answer));
  stream.synchronize();
  return answer != 0;
}

void warpgroup_mma(Precision precision, int columns, const Product& product, cuda::CudaStream& stream) {
  const auto kernel = columns == 16    ? warpgroup_kernel<2>
                      : columns == 64  ? warpgroup_kernel<8>
                      : columns == 128 ? warpgroup_kernel<16>
                                       : warpgroup_kernel<32>;
  cuda::launch(kernel(precision),
               {.threads = kProductThreads, .shared_bytes = kSwizzleBytes + (kProductRows + columns) * kRowBytes},
               product, stream);
}

void pass_in_clusters(const Ring& ring, int words_at_once, cuda::CudaStream& stream) {
  cuda::launch(words_at_once == 2 ? pass_by_sending<2> : pass_by_sending<4>,
               {ring.blocks, 1, Ring::kThreads, sizeof(Mailbox), ring.ring_blocks}, ring, stream);
}

void pass_by_loading_in_clusters(const Ring& ring, cuda::CudaStream& stream) {
  cuda::launch(pass_by_loading, {ring.blocks, 1, Ring::kThreads, sizeof(Mailbox), ring.ring_blocks}, ring, stream);
}

void pass_between_kernels(const Ring& ring, Word* spare, cuda::CudaStream& stream) {
  static_assert(Ring::kRounds % 2 == 1, "the last round must end in ring.words");
  stream.copy_bytes(spare, ring.words, Index{sizeof(Piece)} * ring.blocks * Ring::kThreads);
  Round round{{spare, ring.blocks, ring.ring_blocks}, ring.words};
  for (int done = 0; done < Ring::kRounds; ++done, std::swap(round.ring.words, round.to)) {
    cuda::launch(
        pass_once,
        {.blocks_x = ring.blocks, .threads = Ring::kThreads, .shared_bytes = sizeof(Mailbox), .overlaps = done > 0},
        round, stream);
  }
}

void copy_box(const cuda::BoxedBytes& from, int first_byte, int first_row, Word* to, cuda::CudaStream& stream) {
  const auto bytes = static_cast<int>(from.planes * from.box_rows * kRowBytes);
  cuda::launch(copy_one_box,
               {.threads = 2 * kLanes, .shared_bytes = kSwizzleBytes + bytes + Index{sizeof(ptx::ByteBarrier)}},
               {cuda::map_boxes(from, stream.device()), first_byte, first_row, bytes, to}, stream);
}

void share_box(const cuda::BoxedBytes& from, Word* to, cuda::CudaStream& stream) {
  const int bytes = from.box_rows * kRowBytes;
  cuda::launch(share_one_box, {2, 1, kSharingThreads, kSwizzleBytes + bytes + 2 * Index{sizeof(ptx::ByteBarrier)}, 2},
               {cuda::map_boxes(from, stream.device()), 0, 0, bytes, to}, stream);
}

void pass_by_polling_in_grid(const Ring& ring, Word* mail, cuda::CudaStream& stream) {
  cuda::launch(pass_by_polling, {.blocks_x = ring.blocks, .threads = Ring::kThreads, .cooperative = true}, {ring, mail},
               stream);
}

void pass_in_grid(const Ring& ring, Word* mail, Word* counters, cuda::CudaStream& stream) {
  cuda::launch(pass_by_counting, {.blocks_x = ring.blocks, .threads = Ring::kThreads, .cooperative = true},
               {ring, mail, counters}, stream);
}

}  // namespace elman::test::probe
