#pragma once

// The ways in which a thread's items come by U x going forward. In each iteration `request` starts the copy of a later
// iteration's inputs, and `read` gives this iteration's terms.

#include <type_traits>

#include "recurrent/input_matrix.cuh"
#include "recurrent/item_base.cuh"

namespace elman::kernels {

/// U x is in global memory. A warp fetches it together, 16 bytes a lane, each lane for its own item's row. In the ring,
/// each sector of 32 bytes is followed by the same sector of the quad's other rows.
template <class Config>
class FetchedTerms : public ItemBase<Config> {
  using Base = ItemBase<Config>;

  static constexpr int kSectorBytes = 32, kGates = Config::Cell::kGates;
  /// The bytes of U x that a warp needs for one row: of each gate, and of all. The row's 8 lanes fetch 128 at a time.
  static constexpr int kGateBytes = Config::kBands * Base::kBandBytes, kRowBytes = kGates * kGateBytes,
                       kFetchBytes = 128;

 protected:
  using Base::kBandBytes, Base::kQuads, Base::layer_;

  ELMAN_DEVICE FetchedTerms(const PersistentArguments& arguments, const Tile& tile, const FirstItem& first_item,
                            int warp)
      : Base(arguments, tile, first_item),
        ring_to_(in_register(this->ring_of(warp) + ring_offset(fetched_offset()))),
        ring_from_(in_register(this->ring_of(warp) + ring_offset(lane_unit() * Config::kUnitBytes))),
        in_row_(in_register((fetched_offset() / kGateBytes * layer_.hidden + first_item.unit - lane_unit()) *
                                Config::kUnitBytes +
                            fetched_offset() % kGateBytes)) {}

  ELMAN_DEVICE void start() {
    ELMAN_NO_UNROLL
    for (int ahead = 0; ahead < Config::kRingDepth - 1; ++ahead) request(0, ahead);
  }

  ELMAN_DEVICE void request(int iteration, int ahead = Config::kRingDepth - 1) {
    ELMAN_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      const std::byte* row = this->at(layer_.input, in_row_, quad, ahead);
      ELMAN_UNROLL
      for (int done = 0; done < kRowBytes; done += kFetchBytes) {
        const bool needed = done + kFetchBytes <= kRowBytes || done + fetched_offset() < kRowBytes;
        ptx::copy_async_if<16>(needed && this->active(quad, ahead),
                               ring_to_ + this->run_offset(iteration + ahead, quad, 0) + done * kQuadRows,
                               row + done / kGateBytes * layer_.hidden * Config::kUnitBytes);
      }
    }
    ptx::commit_copies();
  }

  ELMAN_DEVICE void read(int iteration, typename Config::Sums& terms) const {
    this->await_oldest_request();
    ptx::sync_warp();
    this->each_item([&](int quad, int band) {
      const std::byte* run = ring_from_ + this->run_offset(iteration, quad, band);
      ELMAN_UNROLL
      for (int gate = 0; gate < kGates; ++gate) {
        load_floats<typename Config::Format>(run + gate * kQuadRows * kBandBytes, terms[quad][band][gate]);
      }
    });
  }

  /// The first 16 bytes past the ring that belong to this lane. Its further ones follow every 512 bytes.
  ELMAN_DEVICE std::byte* past_ring() const { return ring_to_ + Config::kRingDepth * Base::kRunBytes; }

 private:
  /// Where the lane's first 16 bytes start, among the kRowBytes of its row.
  static ELMAN_DEVICE int fetched_offset() { return 8 * lane_unit(); }
  /// Where one of the kRowBytes of the lane's row goes in the ring, from the start of its quad's runs.
  static ELMAN_DEVICE int ring_offset(int offset) {
    return (offset / kSectorBytes * kQuadRows + lane_row()) * kSectorBytes + offset % kSectorBytes;
  }

  std::byte* const ring_to_;
  const std::byte* const ring_from_;
  const int in_row_;
};

/// In `block`, at a large batch: U is in shared memory, and U x never reaches global memory. The ring is the whole
/// block's, and holds x as the operand's buffers hold h. Iterations go in pairs, which halves the reading of U: the
/// first multiplies for both, and the second requests the pair after next.
///
/// Sync: a thread awaits its copies one iteration early, so the team's barrier shows them to the other warps.
template <class Config>
class ComputedTerms : public ItemBase<Config> {
  using Base = ItemBase<Config>;
  static_assert(Config::kTeam == Kernel::block && Config::kQuads == 2 && Config::kRingDepth == 4);

  static constexpr int kFragments = Config::kFragments, kGates = Config::Cell::kGates;
  /// The bytes of a row of x that its 8 lanes fetch at a time.
  static constexpr int kFetchBytes = 128;

 protected:
  using Base::arguments_, Base::kQuads, Base::layer_;

  ELMAN_DEVICE ComputedTerms(const PersistentArguments& arguments, const Tile& tile, const FirstItem& first_item,
                             int warp)
      : Base(arguments, tile, first_item),
        in_row_(in_register(warp * kFetchBytes + 8 * lane_unit())),
        matrix_(arguments.block.input, warp) {}

  ELMAN_DEVICE void start() {
    ELMAN_NO_UNROLL
    for (int ahead = 0; ahead < Config::kRingDepth; ahead += 2) request_pair(0, ahead);
    matrix_.load_spans(arguments_, this->first_item_.unit - lane_unit(), 0, arguments_.block.input.spans);
    await_next_pair();
  }

  ELMAN_DEVICE void request(int iteration) {
    if (iteration % 2 != 0) request_pair(iteration, Config::kRingDepth - 1);
  }

  ELMAN_DEVICE void read(int iteration, typename Config::Sums& terms) const {
    const InputLayout& input = arguments_.block.input;
    float sums[2][kFragments][4] = {};
    if (iteration % 2 == 0) {
      matrix_.template multiply<2>(sums, input.spans, in_ring(iteration, lane_operand_row()) + lane_depth_bytes(),
                                   kSpanBytes, input.bytes);
      ELMAN_UNROLL
      for (int fragment = 0; fragment < kFragments; ++fragment) store_floats<Fp32>(held(fragment), sums[1][fragment]);
    } else {
      ELMAN_UNROLL
      for (int fragment = 0; fragment < kFragments; ++fragment) load_floats<Fp32>(held(fragment), sums[0][fragment]);
      await_next_pair();
    }
    ELMAN_UNROLL
    for (int i = 0; i < 4 * kFragments; ++i)
      terms[i % 2][i / 4 / kGates][i / 4 % kGates][i % 4 / 2] = sums[0][i / 4][i % 4];
  }

 private:
  ELMAN_DEVICE void request_pair(int iteration, int first_ahead) {
    const int row_bytes = arguments_.block.input.spans * kSpanBytes;
    ELMAN_NO_UNROLL
    for (int offset = in_row_; offset < row_bytes; offset += arguments_.block.warps * kFetchBytes) {
      ELMAN_NO_UNROLL
      for (int ahead = first_ahead; ahead < first_ahead + 2; ++ahead) {
        ELMAN_UNROLL
        for (int quad = 0; quad < kQuads; ++quad) {
          ptx::copy_async_if<16>(this->active(quad, ahead),
                                 in_ring(iteration + ahead, quad * kQuadRows + lane_row()) + offset,
                                 this->at(layer_.input, offset, quad, ahead));
        }
      }
    }
    ptx::commit_copies();
  }
  static ELMAN_DEVICE void await_next_pair() { ptx::await_copies<1>(); }

  ELMAN_DEVICE std::byte* in_ring(int iteration, int row) const {
    const BlockLayout& block = arguments_.block;
    return ptx::shared_memory() + block.ring_at + (iteration & (Config::kRingDepth - 1)) * block.input.bytes +
           operand_row_offset(row, block.input.pitch);
  }

  /// Where the lane's U x for the second iteration of a pair waits.
  ELMAN_DEVICE std::byte* held(int fragment) const { return matrix_.beside() + fragment * kHeldBytes; }

  const int in_row_;
  const InputMatrix<Config> matrix_;
};

/// In `cluster` and `grid` the team adds U x to its products (see InputSlice), which leaves the items nothing to do.
template <class Config>
class TermsInProducts : public ItemBase<Config> {
 protected:
  ELMAN_DEVICE TermsInProducts(const PersistentArguments& arguments, const Tile& tile, const FirstItem& first_item,
                               int /*warp*/)
      : ItemBase<Config>(arguments, tile, first_item) {}

  static ELMAN_DEVICE void start() {}
  static ELMAN_DEVICE void request(int /*iteration*/) {}
  static ELMAN_DEVICE void read(int /*iteration*/, typename Config::Sums& /*terms*/) {}
};

template <class Config>
using InputTerms =
    std::conditional_t<Config::kSplitsInput, TermsInProducts<Config>,
                       std::conditional_t<Config::kFusesInput, ComputedTerms<Config>, FetchedTerms<Config>>>;

}  // namespace elman::kernels
