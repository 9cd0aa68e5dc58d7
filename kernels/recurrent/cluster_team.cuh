#pragma once

// The blocks of a cluster share W, and hand each step's data over with st.async, counted by an mbarrier: no fence.

#include <type_traits>

#include "recurrent/split_product.cuh"

namespace elman::kernels {

/// A block's place in its cluster, and the two barriers that alternate in counting what it receives.
///
/// What a block receives in an iteration goes to the buffer of the iteration's parity. A peer can send for iteration t
/// + 2 only once it has this block's data of iteration t + 1, which leaves after a block barrier that follows all
/// reading of iteration t.
class ClusterMember {
 public:
  ELMAN_DEVICE int index() const { return ptx::block_x() / arguments_.team_blocks; }
  ELMAN_DEVICE FirstItem begin_tile(const Tile& tile) const { return first_item_of(arguments_, tile, rank_, warp_); }
  ELMAN_DEVICE void begin_iteration(int iteration) { iteration_ = iteration; }
  /// No block may exit while a peer can still write to it.
  static ELMAN_DEVICE void leave() { ptx::sync_cluster(); }

 protected:
  ELMAN_DEVICE ClusterMember(const PersistentArguments& arguments, int warp)
      : arguments_(arguments),
        rank_(ptx::block_x() % arguments.team_blocks),
        warp_(warp),
        barriers_(in_register(ptx::shared_memory())) {}

  /// Nobody may send before every block has started and made its barriers.
  ELMAN_DEVICE void join() const {
    if (ptx::thread_index() == 0) {
      ptx::init_barrier(barrier_at(0));
      ptx::init_barrier(barrier_at(1));
    }
    ptx::sync_cluster();
  }

  ELMAN_DEVICE bool is_first_iteration() const { return iteration_ == 0; }
  ELMAN_DEVICE int parity() const { return iteration_ & 1; }
  ELMAN_DEVICE void expect(int bytes) const {
    if (ptx::thread_index() == 0) ptx::expect_bytes(barrier_at(parity()), static_cast<Word>(bytes));
  }
  /// `place` is where the value belongs, as an address in this block's own shared memory.
  template <int kCount>
  ELMAN_DEVICE void send_to(int peer, const std::byte* place, const Words<kCount>& value) const {
    ptx::send(ptx::peer_address(place, peer), value, ptx::peer_address(barrier_at(parity()), peer));
  }
  ELMAN_DEVICE void await_all() const {
    ptx::await_phase(barrier_at(parity()), static_cast<Word>(iteration_ >> 1 & 1));
  }

  /// The bytes from the operand's first buffer to this iteration's, and from one product's rows to the next one's.
  ELMAN_DEVICE int operand_offset() const { return parity() * arguments_.block.operand_bytes; }
  ELMAN_DEVICE int product_bytes() const { return operand_row_offset(kProductRows, arguments_.block.operand_pitch); }

  const PersistentArguments& arguments_;
  const int rank_, warp_;

 private:
  ELMAN_DEVICE ptx::ByteBarrier* barrier_at(int parity) const {
    return static_cast<ptx::ByteBarrier*>(static_cast<void*>(barriers_)) + parity;
  }

  std::byte* const barriers_;
  int iteration_ = 0;
};

/// Every block gets the whole operand, and multiplies it by the rows of its own units.
///
/// Sync: one mbarrier wait and one block barrier a step. The partial sums have two buffers, so that the barrier orders
/// their use. `direct` has other kinds of Product: see direct_cluster.cuh.
template <class Config, class Product = SplitProduct<Config>>
class GatheringCluster : public ClusterMember {
  static_assert(Config::kOperandGates == 1);
  static constexpr int kPairWords = Config::kUnitBytes / 2, kPairs = 4 / kPairWords;

 public:
  ELMAN_DEVICE GatheringCluster(const PersistentArguments& arguments, int warp)
      : ClusterMember(arguments, warp),
        product_(arguments, rank_, warp),
        own_piece_(in_register(operand_row(arguments.block, item_row(arguments, warp)) +
                               item_unit(arguments, rank_, warp) * Config::kUnitBytes / 16 * 16)),
        own_operand_(in_register(operand_row(arguments.block, lane_operand_row()) + product_.depth_offset(warp))) {
    join();
  }

  ELMAN_DEVICE FirstItem begin_tile(const Tile& tile) {
    product_.begin_tile(tile);
    return ClusterMember::begin_tile(tile);
  }

  /// Cell warps, if there are any, send all operands but the first.
  ELMAN_DEVICE void publish(const Tile& tile, const FirstItem& first_item,
                            const typename Config::Operands& operands) const {
    if (!first_item.warp_has_items) return;
    if (!Config::kHasCellWarps || is_first_iteration()) send_to_all(first_item, operands);
    expect(tile.rows * arguments_.team_units * Config::kUnitBytes);
  }

  ELMAN_DEVICE void multiply(const Tile& tile, int iteration) {
    if (product_.idle()) return;
    product_.multiply(
        tile, iteration, own_operand_ + operand_offset(), partials_offset(), [&] { await_all(); },
        [&](int /*rows_left*/) { return product_bytes(); });
  }

  static ELMAN_DEVICE void await_products(const FirstItem& /*first_item*/) { Product::await(); }
  ELMAN_DEVICE void add_products(typename Config::Sums& sums) const { product_.add_to(sums, partials_offset()); }

 private:
  /// Neighbouring lanes join their pairs into a piece of 16 bytes, and then share out the peers to send it to.
  ELMAN_DEVICE void send_to_all(const FirstItem& first_item, const typename Config::Operands& operands) const {
    Words<4> piece;
    ELMAN_UNROLL
    for (int word = 0; word < 4; ++word) {
      piece.at[word] = ptx::shuffle(operands[0][0][0].at[word % kPairWords], first_lane_ + 4 * (word / kPairWords));
    }
    if (first_item.rows_left > 0) {
      const std::byte* place = own_piece_ + operand_offset();
      int peer = share_;
      ELMAN_NO_UNROLL
      for (; peer + kPairs < arguments_.team_blocks; peer += 2 * kPairs) {
        send_to(peer, place, piece);
        send_to(peer + kPairs, place, piece);
      }
      if (peer < arguments_.team_blocks) send_to(first_peer() + peer, place, piece);
    }
  }

  ELMAN_DEVICE int partials_offset() const { return parity() * arguments_.block.partials_buffer_bytes; }

  /// Teams of one block share clusters of two: see kSmallestCluster.
  ELMAN_DEVICE int first_peer() const {
    return Config::kWarpBands > 1 && arguments_.team_blocks == 1 ? ptx::block_x() % kSmallestCluster : 0;
  }

  Product product_;
  const int share_ = in_register(thread_lane() >> 2 & (kPairs - 1)),
            first_lane_ = in_register(thread_lane() - 4 * share_);
  const std::byte* const own_piece_;
  const std::byte* const own_operand_;
};

/// Every block multiplies its own units' gate gradients by their part of W, and sends each unit's partial sum to the
/// block that owns it.
///
/// Sync: one block barrier and one mbarrier wait a step. A block's items can have all their sums while some of its
/// warps still read the operand, so that has two buffers too.
template <class Config>
class ScatteringCluster : public ClusterMember {
 public:
  ELMAN_DEVICE ScatteringCluster(const PersistentArguments& arguments, int warp)
      : ClusterMember(arguments, warp),
        own_pair_(in_register(operand_row(arguments.block, item_row(arguments, warp)) +
                              item_unit(arguments, 0, warp) * Config::kUnitBytes)),
        own_operand_(in_register(operand_row(arguments.block, lane_operand_row()) + lane_depth_bytes())),
        partials_(in_register(partials_of<1>(arguments.block, warp, arguments.team_blocks))) {
    const BlockLayout& block = arguments.block;
    const int hidden = arguments.team_units, first_unit = warp * Config::kWarpBands * kBandUnits;
    matrix_.load_from(block, warp, first_unit < hidden ? block.depth_spans : 0, pieces_of(warp));
    half_outside_ = first_unit + Config::kFragments * kBandUnits > hidden;
    ELMAN_UNROLL
    for (int fragment = 0; fragment < Config::kFragments; ++fragment) {
      owners_ |= (warp * Config::kWarpBands + fragment) / arguments.block_bands << 8 * fragment;
    }
    owners_ = uniform(owners_);
    clear_operand(block);
    join();
  }

  ELMAN_DEVICE void publish(const Tile& /*tile*/, const FirstItem& first_item,
                            const typename Config::Operands& operands) const {
    if (first_item.rows_left > 0) {
      std::byte* row = own_pair_ + operand_offset();
      ELMAN_UNROLL
      for (int gate = 0; gate < Config::kOperandGates; ++gate) store(row + gate * own_bytes(), operands[0][0][gate]);
    }
  }

  ELMAN_DEVICE void multiply(const Tile& tile, int /*iteration*/) const {
    ptx::sync_block();
    if (matrix_.empty()) return;
    const int band_bytes = arguments_.team_blocks * kPartialBytes, quad_bytes = arguments_.block_bands * band_bytes;
    // Where this block's sums for the warp's first band would go if block 0 owned every band. The loop corrects that.
    const std::byte* inbox =
        partials_ + (inbox_offset() + (Config::kWarpBands - 1) * warp_ * band_bytes + rank_ * kPartialBytes);
    const std::byte* operand = own_operand_ + operand_offset();
    ELMAN_NO_UNROLL
    for (int rows = tile.rows;; operand += product_bytes()) {
      float sums[Config::kFragments][4] = {};
      matrix_.multiply(sums, operand);
      if constexpr (Config::kHalves) matrix_.mend(sums, operand, [&] { return pieces_of(uniform(warp_)); });
      ELMAN_UNROLL
      for (int quad = 0; quad < 2; ++quad, rows -= kQuadRows, inbox += quad_bytes) {
        ELMAN_UNROLL
        for (int fragment = 0; fragment < Config::kFragments; ++fragment) {
          if (lane_row() >= rows || (fragment == Config::kFragments / 2 && half_outside_)) break;
          const int owner = owners_ >> 8 * fragment & 0xff;
          send_to(owner, inbox + (fragment * band_bytes - owner * quad_bytes), partial_of(sums[fragment], quad));
        }
        if (rows <= kQuadRows) return;
      }
    }
  }

  ELMAN_DEVICE void await_products(const FirstItem& first_item) const {
    if (!first_item.warp_has_items) return;
    // Only thread 0 sets the count. Its item is in the tile's first row.
    const int units = arguments_.block_bands * kBandUnits;
    expect(arguments_.team_blocks * first_item.rows_left * lesser(units, arguments_.team_units - rank_ * units) * 4);
    await_all();
  }
  ELMAN_DEVICE void add_products(typename Config::Sums& sums) const {
    add_partials<kPartialsInFlight<Config>>(partials_ + inbox_offset(), arguments_.team_blocks, sums[0][0]);
  }

 private:
  /// Where a warp's part of W's transpose is: the columns of this block's units, in each gate.
  ELMAN_DEVICE auto pieces_of(int warp) const {
    return [this, warp](int fragment, int odd, int span) {
      const int hidden = arguments_.team_units, gate_bytes = hidden * Config::kUnitBytes;
      const int depth = span * kSpanBytes + lane_depth_bytes();
      const int gate = depth / own_bytes(), column = rank_ * own_bytes() + depth % own_bytes();
      const int unit = (warp * Config::kWarpBands + fragment) * kBandUnits + lane_unit() + odd;
      if (gate >= Config::kOperandGates || column >= gate_bytes || unit >= hidden) return Words<4>{};
      const int row = first_team_unit(arguments_) + unit;
      return load<Words<4>>(arguments_.matrix + ((row * Config::kOperandGates + gate) * gate_bytes + column));
    };
  }

  /// The bytes that this block's units take in one gate of one row.
  ELMAN_DEVICE int own_bytes() const { return arguments_.block_bands * kBandUnits * Config::kUnitBytes; }

  /// The offset of this iteration's buffer of partial sums, which gets a set from each block.
  ELMAN_DEVICE int inbox_offset() const { return parity() * arguments_.block.partials_buffer_bytes; }

  std::byte* const own_pair_;
  const std::byte* const own_operand_;
  const std::byte* const partials_;
  int owners_ = 0;             ///< A byte for each fragment: the block that owns its band.
  bool half_outside_ = false;  ///< The warp's last two bands lie past the bundle, which has an even number of them.
  WarpMatrix<Config> matrix_;
};

template <class Config>
using ClusterTeam = std::conditional_t<Config::kScatters, ScatteringCluster<Config>, GatheringCluster<Config>>;

}  // namespace elman::kernels
