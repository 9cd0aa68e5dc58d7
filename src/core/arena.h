#pragma once

#include <cstddef>

#include "core/tensor.h"

namespace elman {

/// Carves one allocation into aligned pieces. With no base it only counts, so the routine that lays a workspace out
/// also gives its size, and the two cannot disagree.
class Arena {
 public:
  static constexpr Index kAlignment = 256;

  explicit Arena(void* base = nullptr) : base_(static_cast<std::byte*>(base)) {}

  /// Returns the piece's offset from the base.
  Index reserve(Index bytes) {
    const Index offset = used_;
    used_ += round_up(bytes, kAlignment);
    return offset;
  }

  template <class Element>
  Element* take(Index count) {
    const Index offset = reserve(count * Index{sizeof(Element)});
    return base_ ? static_cast<Element*>(static_cast<void*>(base_ + offset)) : nullptr;
  }

  Tensor tensor(DType type, Index steps, Index rows, Index width) {
    return Tensor::dense(take<std::byte>(steps * rows * width * size_of(type)), type, steps, rows, width);
  }

  Index bytes() const { return used_; }

 private:
  std::byte* base_;
  Index used_ = 0;
};

}  // namespace elman
