#pragma once

// The whole loss for few classes in one kernel: projection, softmax and all three gradients, on tensor cores.

#include <ptx.cuh>

#include "loss/on_chip_layout.cuh"

namespace elman::kernels {

/// A block's state and phases. A warp owns kStrips strips of 16 columns of both gradients.
template <class Format, int kStrips>
class HeadBlock {
 public:
  static constexpr int kClassTiles = kGradientTiles / kStrips;
  static constexpr int kSliceColumns = kHeadWarps * kStrips * kTile;

  ELMAN_DEVICE explicit HeadBlock(const Head& p)
      : p_(p),
        op_(p.op),
        layout_(p.layout),
        warp_(ptx::thread_index() / kWarpLanes),
        group_(warp_ / (kHeadWarps / layout_.groups)),
        logit_row_(warp_ % (kHeadWarps / layout_.groups) * kTile),
        column_(ptx::block_x() * kSliceColumns + warp_ * kStrips * kTile) {}

  ELMAN_DEVICE void run() {
    const Index stride = Index{ptx::grid_y()} * layout_.rows;
    Index first = Index{ptx::block_y()} * layout_.rows;
    const std::int32_t first_targets = targets_to_fetch(first);
    std::int32_t next_targets = targets_to_fetch(first + stride);
    fetch_hidden(first, first_targets, 0);
    load_weights();
    load_scaling();
    ELMAN_NO_UNROLL
    for (int buffer = 0; first < op_.hidden.rows; first += stride, buffer ^= 1) {
      const Label labels[2] = {label_of(op_, first + own_row(0)), label_of(op_, first + own_row(1))};
      ptx::await_copies<0>();
      ptx::sync_block();
      if (first + stride < op_.hidden.rows) fetch_hidden(first + stride, next_targets, buffer ^ 1);
      next_targets = targets_to_fetch(first + 2 * stride);

      float logits[kMostOctets][4];
      project(hidden(buffer), logits);
      const Share shares[2] = {exponentiate(logits, 0, labels[0]), exponentiate(logits, 1, labels[1])};
      ptx::sync_block();
      ELMAN_UNROLL
      for (int half = 0; half < 2; ++half) finish_row(logits, half, first, labels[half], shares[half]);
      if (!op_.d_weight) continue;
      ptx::sync_block();
      if (column_ < layout_.width) {
        write_hidden_gradient(first);
        add_weight_gradient(hidden(buffer));
      }
      if (ptx::block_x() == 0) add_bias_gradient();
    }
    write_partial_sums();
  }

 private:
  using Element = typename Format::Element;
  using Matrix = SharedMatrix<Format>;
  static constexpr int kStep = kStepElements<Format>;
  static constexpr int kPieceElements = 16 / kElementBytes<Format>;

  /// What a lane keeps of one row while the warps that share the row exchange their summaries.
  struct Share {
    float largest = 0;  ///< What this warp's exponentials are relative to.
    float target_logit = 0;
  };

  template <class Value>
  static ELMAN_DEVICE Value* shared(int offset) {
    return reinterpret_cast<Value*>(ptx::shared_memory() + offset);
  }
  ELMAN_DEVICE Matrix weights() const { return {ptx::shared_memory(), layout_.pitch}; }
  ELMAN_DEVICE Matrix hidden(int buffer) const {
    return {shared<std::byte>(layout_.hidden_at + buffer * layout_.rows * layout_.pitch), layout_.pitch};
  }
  /// Each octet of classes is in transposed_order.
  ELMAN_DEVICE Matrix gradients() const { return {shared<std::byte>(layout_.gradients_at), layout_.gradient_pitch}; }

  /// The rows of the tile, and the first of the classes, whose logits this lane has.
  ELMAN_DEVICE int own_row(int half) const { return logit_row_ + quad_index() + 8 * half; }
  ELMAN_DEVICE int group_class() const { return group_ * layout_.octets * kOctet; }
  ELMAN_DEVICE int own_class() const { return group_class() + 2 * quad_lane(); }

  ELMAN_DEVICE int rows_per_warp() const { return layout_.rows / kHeadWarps; }

  /// Lane i gets the target of the ith row that this warp fetches.
  ELMAN_DEVICE std::int32_t targets_to_fetch(Index first) const {
    return lane_index() < rows_per_warp() ? target_of(op_, first + (warp_ * rows_per_warp() + lane_index()))
                                          : op_.ignored_target;
  }

  /// Ignored rows become zeros unread: a NaN there would reach the weights' gradient even through a factor of zero.
  ELMAN_DEVICE void fetch_hidden(Index first, std::int32_t targets, int buffer) const {
    const Word counted = ptx::ballot(counts(op_, targets));
    const int first_row = warp_ * rows_per_warp(), width = static_cast<int>(op_.hidden.width);
    ELMAN_NO_UNROLL
    for (int column = lane_index() * kPieceElements; column < layout_.width; column += kWarpLanes * kPieceElements) {
      std::byte* to = hidden(buffer).at(first_row, column);
      Index from = (first + first_row) * op_.hidden.row_stride + column;
      const auto* values = static_cast<const Element*>(op_.hidden.data);
      const bool whole = column >= width || (p_.hidden_aligned && column + kPieceElements <= width);
      for (int i = 0; i < rows_per_warp(); ++i, to += layout_.pitch, from += op_.hidden.row_stride) {
        const bool wanted = (counted >> i & 1) != 0 && column < width;
        if (whole) {
          // Even a copy that reads nothing needs an aligned address.
          ptx::copy_async<16>(to, wanted ? static_cast<const void*>(values + from) : p_.scaling, wanted);
          continue;
        }
        ELMAN_NO_UNROLL
        for (int j = 0; j < kPieceElements; ++j) {
          reinterpret_cast<Element*>(to)[j] = wanted && column + j < width ? values[from + j] : Element{0};
        }
      }
    }
    ptx::commit_copies();
  }

  /// Padding classes get zero weights and a bias of -infinity.
  ELMAN_DEVICE void load_weights() const {
    constexpr int kLoadsInFlight = 2 * kTile / kHeadWarps, kSpan = 4 * kWarpLanes;
    ELMAN_NO_UNROLL
    for (int column = 4 * lane_index(); column < layout_.width; column += 2 * kSpan) {
      ELMAN_NO_UNROLL
      for (int first = warp_; first < layout_.classes; first += kLoadsInFlight * kHeadWarps) {
        Piece<4> quads[kLoadsInFlight][2];
        ELMAN_UNROLL
        for (int i = 0; i < 2 * kLoadsInFlight; ++i) {
          Tensor weight = op_.weight;
          weight.type = DType::f32;
          quads[i / 2][i % 2] =
              load_quad(weight, p_.weight_aligned, first + i / 2 * kHeadWarps, column + i % 2 * kSpan);
        }
        ELMAN_UNROLL
        for (int i = 0; i < 2 * kLoadsInFlight; ++i) {
          const int row = first + i / 2 * kHeadWarps, at = column + i % 2 * kSpan;
          float values[4];
          unpack<Fp32>(quads[i / 2][i % 2].bits, values);
          if (row < layout_.classes && at < layout_.width) store(weights().at(row, at), pack_operand<Format>(values));
        }
      }
    }
    for (int i = ptx::thread_index(); i < layout_.groups * layout_.octets * kOctet; i += kHeadThreads) {
      shared<float>(layout_.bias_at)[i] = i >= class_count(op_) ? -kInfinity : op_.bias ? op_.bias[i] : 0;
    }
  }

  ELMAN_DEVICE void load_scaling() {
    const bool publishes = ptx::block_x() == 0 && ptx::block_y() == 0;
    if (!publishes && !op_.d_weight) return;
    const LossScaling scaling = find_scaling(op_, p_.surveys, shared<RowSurvey>(layout_.summaries_at));
    lift_ = scaling.lift;
    factor_ = scaling.factors.product;
    if (publishes && ptx::thread_index() == 0) *p_.scaling = scaling;
  }

  ELMAN_DEVICE void project(const Matrix& values, float (&logits)[kMostOctets][4]) const {
    ELMAN_UNROLL
    for (int octet = 0; octet < kMostOctets; ++octet) {
      float bias[2] = {};
      if (octet < layout_.octets)
        load_floats<Fp32>(shared<float>(layout_.bias_at) + own_class() + octet * kOctet, bias);
      ELMAN_UNROLL
      for (int i = 0; i < 4; ++i) logits[octet][i] = bias[i % 2];
    }
    ELMAN_NO_UNROLL
    for (int column = 0; column < layout_.width; column += 2 * kStep) {
      const Words<4> a[2] = {rounded<Format>(values.rows_as_a(logit_row_, column)),
                             rounded<Format>(values.rows_as_a(logit_row_, column + kStep))};
      const auto operand = [&](int octet) {
        return weights().rows_as_b(lesser(group_class() + octet * kOctet, layout_.classes - kOctet), column);
      };
      Words<4> next = operand(0);
      ELMAN_UNROLL
      for (int octet = 0; octet < kMostOctets; ++octet) {
        const Words<4> b = next;
        const bool last = octet + 1 >= layout_.octets;
        if (!last) next = operand(octet + 1);
        ptx::mma<Format::kOperand>(logits[octet], a[0], b.at[0], b.at[1]);
        ptx::mma<Format::kOperand>(logits[octet], a[1], b.at[2], b.at[3]);
        if (last) break;
      }
    }
  }

  /// Calls `visitor(value, offset)` for this lane's values in one of its rows, whose class is own_class() + offset.
  template <class Visitor>
  ELMAN_DEVICE void for_each_class(float (&values)[kMostOctets][4], int half, Visitor visitor) const {
    ELMAN_UNROLL
    for (int octet = 0; octet < kMostOctets; ++octet) {
      if (octet >= layout_.octets) break;
      visitor(values[octet][2 * half], octet * kOctet);
      visitor(values[octet][2 * half + 1], octet * kOctet + 1);
    }
  }

  /// Turns one row's logits into exponentials, and publishes this warp's summary of them.
  ELMAN_DEVICE Share exponentiate(float (&logits)[kMostOctets][4], int half, const Label& label) const {
    LogitSummary summary;
    float target_logit = 0;
    const int target = target_offset(label);
    for_each_class(logits, half, [&](float logit, int offset) {
      summary.largest = fmaxf(summary.largest, logit);
      target_logit = offset == target ? logit : target_logit;
    });
    summary.largest = warp_max(summary.largest, 4);
    if (op_.predictions) {
      for_each_class(logits, half, [&](float logit, int offset) {
        if (logit == summary.largest) summary.best = lesser(summary.best, own_class() + offset);
      });
      summary.best = warp_min(summary.best, 4);
    }
    if (op_.smoothing > 0) {
      const int real = class_count(op_) - own_class();
      for_each_class(logits, half, [&](float logit, int offset) { summary.logit_sum += offset < real ? logit : 0; });
      summary.logit_sum = warp_sum(summary.logit_sum, 4);
    }
    for_each_class(logits, half, [&](float& value, int) {
      value = exp_below(value, summary.largest);
      summary.exp_sum += value;
    });
    summary.exp_sum = warp_sum(summary.exp_sum, 4);
    if (quad_lane() == 0) shared<LogitSummary>(layout_.summaries_at)[group_ * layout_.rows + own_row(half)] = summary;
    return {summary.largest, target_logit};
  }

  /// The target as for_each_class numbers it; negative if the row does not count.
  ELMAN_DEVICE int target_offset(const Label& label) const {
    return counts(op_, label.target) ? label.target - own_class() : -1;
  }

  /// Reports a row's loss, and puts this lane's share of its logits' lifted gradient in shared memory.
  ELMAN_DEVICE void finish_row(float (&exponentials)[kMostOctets][4], int half, Index first, const Label& label,
                               const Share& share) {
    const LogitSummary* summaries = shared<LogitSummary>(layout_.summaries_at) + own_row(half);
    LogitSummary summary = *summaries;
    ELMAN_NO_UNROLL
    for (int group = 1; group < layout_.groups; ++group) summary.add(LogitSummary(summaries[group * layout_.rows]));

    const Index row = first + own_row(half);
    const bool counted = counts(op_, label.target);
    const int target = target_offset(label);
    if (ptx::block_x() == 0) {
      if (target >= 0 && target < layout_.octets * kOctet && target % kOctet < 2) {
        loss_ += report_row(op_, row, label.weight, share.target_logit, summary);
      } else if (!counted && own_class() == 0 && row < op_.hidden.rows) {
        report_ignored_row(op_, row);
      }
    }
    if (!op_.d_weight) return;

    const RowGradient gradient = row_gradient(op_, label.weight * lift_, summary);
    const float per_exp = gradient.per_exp * exp_below(share.largest, summary.largest);
    for_each_class(exponentials, half, [&](float& value, int offset) {
      value = counted ? value * per_exp - gradient.everywhere - (offset == target ? gradient.at_target : 0) : 0;
    });
    ELMAN_UNROLL
    for (int octet = 0; octet < kMostOctets; ++octet) {
      const int first_class = group_class() + octet * kOctet;
      if (octet >= layout_.octets || first_class >= layout_.classes) break;
      const float pair[2] = {exponentials[octet][2 * half], exponentials[octet][2 * half + 1]};
      const Packed<Format, 2> packed = pack_operand<Format>(pair);
      auto* words = reinterpret_cast<Word*>(gradients().at(own_row(half), first_class)) + quad_lane();
      words[0] = packed.at[0];
      if constexpr (kIsTf32<Format>) words[4] = packed.at[1];
    }
  }

  /// d_hidden = gradients x weights, for this warp's columns.
  ELMAN_DEVICE void write_hidden_gradient(Index first) const {
    constexpr int kRowTiles = 2;
    ELMAN_NO_UNROLL
    for (int row = 0; row < layout_.rows; row += kRowTiles * kTile) {
      float sums[kRowTiles][kStrips][2][4] = {};
      ELMAN_NO_UNROLL
      for (int of_class = 0; of_class < layout_.classes; of_class += kStep) {
        Words<4> a[kRowTiles], b[kStrips];
        ELMAN_UNROLL
        for (int strip = 0; strip < kStrips; ++strip) {
          b[strip] = weights().columns_as_b(of_class, column_ + strip * kTile);
        }
        ELMAN_UNROLL
        for (int tile = 0; tile < kRowTiles; ++tile) {
          a[tile] = gradients().rows_as_a(lesser(row + tile * kTile, layout_.rows - kTile), of_class);
        }
        ELMAN_UNROLL
        for (int i = 0; i < kRowTiles * kStrips; ++i) {
          multiply_pair<Format>(sums[i / kStrips][i % kStrips], a[i / kStrips], b[i % kStrips]);
        }
      }
      ELMAN_UNROLL
      for (int eighth = 0; eighth < 2 * kRowTiles; ++eighth) {
        if (row + 8 * eighth >= layout_.rows) break;
        ELMAN_UNROLL
        for (int strip = 0; strip < kStrips; ++strip) {
          store_strip(sums[eighth / 2][strip], eighth % 2, first + (row + 8 * eighth + quad_index()),
                      column_ + strip * kTile);
        }
      }
    }
  }

  /// Stores 16 columns of a row of d_hidden. Every access of a quad fills a 32-byte sector.
  ELMAN_DEVICE void store_strip(const float (&sums)[2][4], int half, Index row, int column) const {
    const float left[2] = {factor_ * sums[0][2 * half], factor_ * sums[0][2 * half + 1]};
    const float right[2] = {factor_ * sums[1][2 * half], factor_ * sums[1][2 * half + 1]};
    if constexpr (kIsTf32<Format>) {
      store_words(pack<Format>(left), row, column + 2 * quad_lane());
      store_words(pack<Format>(right), row, column + 8 + 2 * quad_lane());
    } else {
      // Even lanes trade their right pair for the next lane's left one.
      const bool odd = quad_lane() % 2 != 0;
      const Word own_left = pack<Format>(left).at[0], own_right = pack<Format>(right).at[0];
      const Word traded = ptx::shuffle_xor(odd ? own_left : own_right, 1);
      store_words({{odd ? traded : own_left, odd ? own_right : traded}}, row,
                  column + quad_lane() / 2 * 4 + (odd ? 8 : 0));
    }
  }

  ELMAN_DEVICE void store_words(Words<2> words, Index row, int column) const {
    constexpr int kCount = 8 / kElementBytes<Format>;
    const int room = static_cast<int>(op_.d_hidden.width) - column;
    if (row >= op_.hidden.rows || room <= 0) return;
    Element* to = op_.d_hidden.template at<Element>(0, row) + column;
    if (p_.d_hidden_aligned && room >= kCount) return store(to, words);
    ELMAN_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kIsTf32<Format>) {
        if (i < room) to[i] = ptx::as_float(words.at[i]);
      } else {
        if (i < room) to[i] = static_cast<Element>(words.at[i / 2] >> (i % 2 * 16));
      }
    }
  }

  /// d_weight += gradients' x hidden, for this warp's columns.
  ELMAN_DEVICE void add_weight_gradient(const Matrix& values) {
    ELMAN_NO_UNROLL
    for (int row = 0; row < layout_.rows; row += kStep) {
      Words<4> b[kStrips];
      ELMAN_UNROLL
      for (int strip = 0; strip < kStrips; ++strip) {
        b[strip] = rounded<Format>(values.columns_as_b(row, column_ + strip * kTile));
      }
      Words<4> next = gradients().columns_as_a(row, 0);
      ELMAN_UNROLL
      for (int tile = 0; tile < kClassTiles; ++tile) {
        const Words<4> a = next;
        const bool last = (tile + 1) * kTile >= layout_.classes;
        if (!last) next = gradients().columns_as_a(row, (tile + 1) * kTile);
        ELMAN_UNROLL
        for (int strip = 0; strip < kStrips; ++strip) multiply_pair<Format>(d_weight_[tile][strip], a, b[strip]);
        if (last) break;
      }
    }
  }

  /// d_bias += gradients' x ones. The last warps go first, as they are the ones that a narrow head leaves idle.
  ELMAN_DEVICE int bias_class(int turn) const { return (turn * kHeadWarps + kHeadWarps - 1 - warp_) * kTile; }

  ELMAN_DEVICE void add_bias_gradient() {
    const float ones[2] = {1, 1};
    const Word one = pack<Format>(ones).at[0];
    ELMAN_UNROLL
    for (int turn = 0; turn < kClassTiles / kHeadWarps; ++turn) {
      if (bias_class(turn) >= layout_.classes) break;
      ELMAN_NO_UNROLL
      for (int row = 0; row < layout_.rows; row += kStep) {
        ptx::mma<Format::kOperand>(d_bias_[turn], gradients().columns_as_a(row, bias_class(turn)), one, one);
      }
    }
  }

  ELMAN_DEVICE void write_partial_sums() const {
    // A block with no rows has not waited for its first fetch.
    ptx::await_copies<0>();
    if (ptx::block_x() == 0) {
      ptx::sync_block();
      const double loss = block_sum(loss_, shared<double>(layout_.summaries_at));
      if (ptx::thread_index() == 0) p_.losses[ptx::block_y()] = loss;
    }
    if (!op_.d_weight) return;
    float* sums = p_.partial_gradients.template at<float>(0, ptx::block_y());
    const int in_octet = transposed_order<Format>(quad_index());
    ELMAN_UNROLL
    for (int octet = 0; octet < 2 * kClassTiles; ++octet) {
      const int of_class = octet * kOctet + in_octet;
      if (of_class >= class_count(op_) || column_ >= layout_.width) break;
      ELMAN_UNROLL
      for (int i = 0; i < 2 * kStrips; ++i) {
        const float(&tile)[4] = d_weight_[octet / 2][i / 2][i % 2];
        const float pair[2] = {tile[octet % 2 * 2], tile[octet % 2 * 2 + 1]};
        store_floats<Fp32>(sums + (of_class * layout_.width + column_ + 8 * i + 2 * quad_lane()), pair);
      }
    }
    if (ptx::block_x() > 0 || quad_lane() > 0) return;
    ELMAN_UNROLL
    for (int i = 0; i < 2 * kClassTiles / kHeadWarps; ++i) {
      const int of_class = bias_class(i / 2) + i % 2 * kOctet + in_octet;
      if (of_class < layout_.classes) sums[class_count(op_) * layout_.width + of_class] = d_bias_[i / 2][i % 2 * 2];
    }
  }

  const Head& p_;
  const LossOp& op_;
  const HeadLayout& layout_;
  int warp_;
  int group_, logit_row_;  ///< Which classes and rows this warp finds the logits of.
  int column_;             ///< The first of this warp's columns of the gradients.
  float lift_ = 0, factor_ = 0;
  double loss_ = 0;
  float d_weight_[kClassTiles][kStrips][2][4] = {};
  float d_bias_[kClassTiles / kHeadWarps][4] = {};
};

/// Reads each hidden value and writes each of their gradients once. No logit leaves the SM.
///
/// Work:     block (x, y) takes every grid_y-th tile of rows. It keeps all the weights in shared memory, and slice x
///           of the columns of their gradient in registers. Blocks of one y each find the same logits.
/// Sync:     three block barriers a tile, while the next tile arrives by cp.async.
/// Numerics: logits, softmax and sums are fp32. A block leaves its partial sums for add_loss_parts.
template <class Format, int kStrips>
ELMAN_KERNEL(kHeadThreads, 1)
softmax_nll_on_chip(ELMAN_PARAMETER Head p) {
  if (ptx::arch() < 80) ptx::trap();
  HeadBlock<Format, kStrips>(p).run();
}

}  // namespace elman::kernels
