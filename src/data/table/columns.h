#pragma once

// From a table to the two cells of each row that a task wants.

#include <string>
#include <vector>

#include "data/table/roles.h"
#include "data/table/table.h"

namespace elman::tabular {

struct Record {
  std::string input;   ///< Never empty.
  std::string target;  ///< Empty if, and only if, it is not needed.
  Index line = 0;
  bool after_blank = false;
};

/// One for each row below the title and the header, and at least one.
std::vector<Record> select_columns(const TextFile& file, const Table& table, const Wanted& wanted,
                                   const ReadOptions& options);

/// The same from TSV, CSV or JSON Lines or, if no target is needed, from the lines of plain text.
std::vector<Record> read_records(const TextFile& file, const Wanted& wanted, const ReadOptions& options);

}  // namespace elman::tabular
