#pragma once

// Where a table's examples start: below a title, a header, both or neither.

#include <optional>

#include "data/table/roles.h"
#include "data/table/table.h"

namespace elman::tabular {

struct Layout {
  std::span<const Row> title;
  const Row* header = nullptr;
  std::span<const Row> body;
};

/// Finds a header by the names in it, or because the options say that there is one. `table` is not empty.
Layout find_layout(const TextFile& file, const Table& table, const Wanted& wanted, const ReadOptions& options);

/// Whether find_layout would find a header in these rows by the usual names alone.
bool has_known_header(std::span<const Row> rows, const Wanted& wanted);

/// For a body whose first row has no known names: whether its values in the two columns make it a header. Says so in a
/// note where that is in doubt.
bool starts_with_header(const TextFile& file, std::span<const Row> body, Index input, Index target,
                        const Wanted& wanted, const ReadOptions& options);

/// The columns that have this name, exactly or else but for case.
std::vector<Index> columns_named(const Row& header, std::string_view name);

/// The row's cells in quotes, for a message.
std::string list_cells(const Row& row);

}  // namespace elman::tabular
