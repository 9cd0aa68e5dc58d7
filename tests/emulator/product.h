#pragma once

// The one vectorised product behind mma, wgmma and cuBLAS.

#include <cstddef>

namespace elman::emulator {

inline constexpr int kPanelRows = 16;
inline constexpr int kColumnsAtOnce = 4;

/// One column of a matrix of kPanelRows rows.
struct alignas(32) PanelColumn {
  float at[kPanelRows];
};

/// c[n] += the sum over k of a[k] * b[n * depth + k]. `columns` is a multiple of kColumnsAtOnce.
void multiply_panel(PanelColumn* c, const PanelColumn* a, const float* b, std::ptrdiff_t columns, std::ptrdiff_t depth);

}  // namespace elman::emulator
