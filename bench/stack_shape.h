#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/stack.h"

namespace elman::bench {

struct StackShape {
  Cell cell = Cell::lstm;  ///< It may be a form, such as norm_lstm.
  Index hidden = 0, batch = 0, steps = 0;
  Index input = 0;  ///< Zero for `hidden`.
  int layers = 1;
  bool bidirectional = false;
  bool ragged = false;  ///< Lengths are uniform in 1..T, longest first, since cuDNN's packed layout needs that order.
  bool resets = false;  ///< The state is zeroed at 3% of the positions.
  Index groups = 1;     ///< They share `hidden`.
  bool alone = false;   ///< The recurrence alone: the first layer is given U x + b, and `input` is not used.

  /// The inverse of `name`. Throws for anything that `name` would not give.
  static StackShape named(const std::string& name);

  StackDescription description(Precision precision, bool training) const;
  /// Of a lone layer whose widths need no padding.
  LayerShape layer(Precision precision, bool training) const;
  std::vector<std::int32_t> lengths() const;
  /// [T, B], or empty without `resets`.
  std::vector<std::uint8_t> reset_marks() const;
  double flops(bool training) const;
  /// As in "gru H=128 B=100 T=50 I=10 L=2 bi ragged resets" or "slstm H=768 B=16 T=1024 N=12 alone".
  std::string name() const;
};

}  // namespace elman::bench
