#include "data/table/table.h"

#include <algorithm>
#include <map>

namespace elman::tabular {

Index Row::extent() const {
  Index end = width();
  while (end > 0 && cells[end - 1].empty()) --end;
  return end;
}

Index Row::filled() const { return width() - std::ranges::count_if(cells, &std::string::empty); }

Index usual_width(std::span<const Row> rows, Index min_filled) {
  std::map<Index, Index, std::greater<>> counts{{0, 0}};
  for (const Row& row : rows) {
    if (row.filled() >= min_filled) ++counts[row.width()];
  }
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace elman::tabular
