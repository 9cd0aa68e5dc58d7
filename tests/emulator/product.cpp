#include "emulator/product.h"

namespace elman::emulator {

#ifdef __x86_64__
__attribute__((target_clones("fma", "default")))
#endif
void multiply_panel(PanelColumn* c, const PanelColumn* a, const float* b, std::ptrdiff_t columns, std::ptrdiff_t depth) {
  using Half [[gnu::vector_size(sizeof(PanelColumn) / 2), gnu::may_alias]] = float;
  for (std::ptrdiff_t first = 0; first < columns; first += kColumnsAtOnce) {
    Half sums[kColumnsAtOnce][2] = {};
    for (std::ptrdiff_t k = 0; k < depth; ++k) {
      const auto* halves = reinterpret_cast<const Half*>(a + k);
      for (int n = 0; n < kColumnsAtOnce; ++n) {
        for (int half = 0; half < 2; ++half) sums[n][half] += halves[half] * b[(first + n) * depth + k];
      }
    }
    for (int n = 0; n < kColumnsAtOnce; ++n) {
      for (int half = 0; half < 2; ++half) reinterpret_cast<Half*>(c + first + n)[half] += sums[n][half];
    }
  }
}

}  // namespace elman::emulator
