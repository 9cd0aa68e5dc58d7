#pragma once

// Products with a packed right-hand side, each on the calling thread.

#include "backend/cpu/operations.h"
#include "backend/cpu/threads.h"

namespace elman::cpu {

/// The right-hand side of a product, [depth, width], stored as strips of one cache line's columns, [width / 16, depth,
/// 16]. A product reads each strip from start to end, whatever the instruction set.
struct PackedMatrix {
  float* data = nullptr;
  Index depth = 0, width = 0;

  float* strip(Index column) const { return data + column * depth; }
  float* end() const { return strip(width); }
};

/// Fills `strips` from a matrix, or from its transpose. Columns past the matrix's last become zero.
void pack(const Tensor& matrix, bool transpose, const PackedMatrix& strips);

/// Computes a block of c = a' b, packing a cache's worth of each at a time. Returns false if there was no memory for
/// that.
bool multiply_transposed(const GemmOp& op, Range rows, Range columns);

/// Computes c = a b for a few rows, packing at most an L1's worth of b at a time. No sum's order depends on the sizes
/// of c.
void multiply_few_rows(const GemmOp& op);

}  // namespace elman::cpu
