#include "core/cell.h"

#include <algorithm>

#include "base/fail.h"
#include "core/built_kernels.h"
#include "core/cell_table.h"

namespace elman {

const CellDescription& description_of(Cell cell) {
  static constexpr auto kDescriptions =
      cell_table([]<class Type, std::size_t kPlace>() { return &Described<Type>::description; });
  const auto place = static_cast<std::size_t>(cell);
  require(place < kDescriptions.size(), "there is no cell number {}", static_cast<int>(cell));
  return kDescriptions[place]();
}

bool is_built(Cell cell, Kernel kernel) { return kBuiltKernels.at(static_cast<std::size_t>(cell)).has(kernel); }

bool has_kernel(Cell cell, Kernel kernel) {
  return description_of(cell).has(kernel) && is_built(cell, family_of(kernel));
}

std::span<const Cell> named_cells() {
  return {kCells.begin(),
          std::ranges::find_if(kCells, [](Cell cell) { return !description_of(cell).form_of.empty(); })};
}

Cell form_of(Cell named, bool layer_norm, bool clips) {
  if (!layer_norm && !clips) return named;
  const auto* found = std::ranges::find_if(kCells, [&](Cell cell) {
    const CellDescription& form = description_of(cell);
    return form.form_of == name_of(named) && form.normalises == layer_norm && (form.clips || !clips);
  });
  require(found != kCells.end(), "the {} cell has no {}", name_of(named),
          clips ? "clipping; only the LSTM has" : "layer norm; only the LSTM and the GRU have");
  return *found;
}

}  // namespace elman
