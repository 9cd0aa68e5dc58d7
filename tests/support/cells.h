#pragma once

#include <vector>

#include "core/cell.h"
#include "core/cell_list.h"

namespace elman::test {

template <class Wanted>
std::vector<Cell> cells_where(Wanted wanted) {
  std::vector<Cell> cells(kCells.begin(), kCells.end());
  std::erase_if(cells, [&](Cell cell) { return !wanted(description_of(cell)); });
  return cells;
}

/// Those that have every kernel, in all its forms.
inline std::vector<Cell> full_cells() {
  return cells_where([](const CellDescription& cell) { return !cell.lean; });
}

inline std::vector<Cell> cells_without_norms() {
  return cells_where([](const CellDescription& cell) { return !cell.normalises; });
}

}  // namespace elman::test
