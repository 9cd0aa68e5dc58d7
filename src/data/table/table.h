#pragma once

// A file as rows of cells, before anything is known of titles, headers or the meaning of its columns.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/read_options.h"

namespace elman::tabular {

struct Row {
  std::vector<std::string> cells;  ///< Unquoted and trimmed. At least one is not empty.
  Index line = 0;                  ///< Where the row starts.
  bool after_blank = false;        ///< Whether a blank row comes just before it.

  Index width() const { return std::ssize(cells); }
  /// The width without the empty cells at the end.
  Index extent() const;
  Index filled() const;
  /// Empty beyond the row's end.
  std::string_view cell(Index column) const { return column < width() ? cells[column] : std::string_view(); }
};

/// Stands for any run of spaces, with no quoting.
inline constexpr char kSpaces = ' ';

struct Table {
  std::vector<Row> rows;  ///< Without the blank ones.
  char separator = '\t';
  bool keyed = false;  ///< From JSON Lines: the first row lists the keys, and stands nowhere in the file.
};

/// The commonest width, the larger of two that tie, among rows with at least `min_filled` cells filled; zero if none.
Index usual_width(std::span<const Row> rows, Index min_filled = 1);

/// The one of tab, semicolon and comma that the file declares or that best splits its first rows; zero if none splits
/// most of them. Throws if two do equally well.
char find_separator(const TextFile& file, const ReadOptions& options);

/// Follows RFC 4180, except that quotes in a tab-separated file are text unless they are used as a spreadsheet would.
Table split_delimited(const TextFile& file, char separator, const ReadOptions& options);

/// The start of the file only, for telling its kind. Never throws.
Table sample_delimited(const TextFile& file, char separator);

bool looks_like_json_lines(std::string_view text);

/// A value that is missing, null, a list or an object gives an empty cell.
Table split_json_lines(const TextFile& file);

}  // namespace elman::tabular
