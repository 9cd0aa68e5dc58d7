#include "data/table/header.h"

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "data/numbers.h"
#include "data/unicode.h"

namespace elman::tabular {
namespace {

constexpr Index kMaxTitleRows = 30;

std::span<const Row> top_of(std::span<const Row> rows) {
  return rows.first(std::min(std::ssize(rows), kMaxTitleRows + 1));
}

bool is_name(const std::string& column) { return !column.empty() && !parse_count(column); }

bool is_number(std::string_view cell) { return parse_number(cell) || parse_number_with_comma(cell); }

/// Whether the row has a usual name for both roles or, if it is the first, nothing but usual names.
bool has_known_names(const Row& row, Targets targets, bool is_first) {
  const auto count = [&](auto&& test) { return std::ranges::count_if(row.cells, test); };
  const Index inputs = count([&](const auto& cell) { return input_role(targets).is_named_by(cell); });
  const Index outputs = count([&](const auto& cell) { return target_role(targets).is_named_by(cell); });
  if (inputs > 0 && outputs > 0) return true;
  const Index languages = targets == Targets::texts ? count(names_a_language) : 0;
  const bool repeats = row.width() == 2 && folded(row.cells[0]) == folded(row.cells[1]);
  const bool one_word = targets == Targets::tags && row.filled() == 1;
  return is_first && !repeats && !one_word && inputs + languages > 0 &&
         inputs + outputs + languages + count(names_an_index) == row.width();
}

/// The rows at the top that have a single cell filled, or a block of rows of another width with a blank row below.
Index title_rows(std::span<const Row> rows, const Wanted& wanted) {
  const Index width = usual_width(rows, wanted.needs_target ? 2 : 1);
  const Index full_rows = std::ranges::count_if(rows, [](const Row& row) { return row.filled() > 1; });
  if (full_rows == 0 || (!wanted.needs_target && 2 * full_rows < std::ssize(rows))) return 0;
  const std::span<const Row> top = top_of(rows);
  Index title = 0;
  for (Index next = 1; next < std::ssize(top); ++next) {
    const Row& row = top[next - 1];
    if (row.filled() > 1 && row.width() == width) break;
    const bool is_lone_cell = row.filled() == 1 && title == next - 1 && wanted.targets != Targets::tags;
    if (is_lone_cell || top[next].after_blank) title = next;
  }
  return title;
}

std::optional<Index> known_header(std::span<const Row> rows, const Wanted& wanted) {
  const std::span<const Row> top = top_of(rows);
  const Index title = title_rows(rows, wanted);
  for (Index index = 0; index < std::ssize(top); ++index) {
    if (!has_known_names(top[index], wanted.targets, index == title)) continue;
    // Among pairs of words, "question" and "answer" can be an example. It is one if full rows run on into it.
    const bool could_be_example =
        wanted.targets == Targets::texts && columns_named(top[index], target_role(wanted.targets).noun).empty();
    const auto narrower = [&](const Row& row) { return row.filled() < top[index].filled(); };
    if (!could_be_example || index == title || top[index].after_blank ||
        std::ranges::all_of(top.first(index), narrower)) {
      return index;
    }
  }
  return std::nullopt;
}

std::optional<Index> header_with(const TextFile& file, std::span<const Row> rows, const std::string& name,
                                 const Wanted& wanted, const ReadOptions& options) {
  require(options.header != Header::absent, "the column {} is given by name, but with --header no; give its number",
          excerpt(name));
  const std::span<const Row> top = top_of(rows);
  const Index title = title_rows(rows, wanted);
  for (Index index = title; index < std::ssize(top); ++index) {
    if (!columns_named(top[index], name).empty()) return index;
  }
  const Row& likeliest = rows[known_header(rows, wanted).value_or(title)];
  fail_at(file, likeliest.line,
          fmt::format("no column is named {}, only {}; give one of those, or a number", excerpt(name),
                      list_cells(likeliest)));
}

bool looks_like_a_name(std::string_view cell) {
  return !cell.empty() && cell.find_first_of(" .,!?") == std::string_view::npos && !is_number(cell);
}

enum class Verdict : std::uint8_t { example, doubtful_example, header };

Verdict judge_by_class(std::span<const Row> body, Index input, Index target, const Wanted& wanted) {
  const Row& first = body.front();
  const std::string_view label = first.cell(target);
  std::map<std::string_view, Index> counts;
  for (const Row& row : body.subspan(1)) ++counts[row.cell(target)];
  const auto is_class = [&](std::string_view cell) { return wanted.classes != nullptr && wanted.classes->find(cell); };
  if (counts.contains(label) || is_class(label) || is_number(label)) return Verdict::example;
  if (target_role(wanted.targets).is_named_by(label) || input_role(wanted.targets).is_named_by(first.cell(input))) {
    return Verdict::header;
  }
  const auto all_others = [&](auto&& test) { return !counts.empty() && std::ranges::all_of(counts, test); };
  constexpr Index kCommon = 5;
  if (all_others([](const auto& entry) { return is_number(entry.first); }) ||
      all_others([&](const auto& entry) { return entry.second >= kCommon || is_class(entry.first); })) {
    // Any word looks like a name, so in a tagged file that says nothing.
    const bool is_header = wanted.targets != Targets::tags && looks_like_a_name(first.cell(input));
    return is_header ? Verdict::header : Verdict::doubtful_example;
  }
  return std::ssize(body) > 2 * std::ssize(counts) && !counts.empty() ? Verdict::doubtful_example : Verdict::example;
}

Verdict judge_by_number(std::string_view cell) {
  const std::string lower = ascii_lower(cell);
  const bool is_missing = lower.empty() || lower == "nan" || lower == "na" || lower == "n/a" || lower == "null" ||
                          lower == "inf" || lower == "infinity" || lower.starts_with('#');
  return is_missing || lower.find_first_of("0123456789") != std::string::npos ? Verdict::example : Verdict::header;
}

Verdict judge_by_text(std::span<const Row> body, Index input, Index target) {
  const auto has_names = [&](const Row& row) {
    return looks_like_a_name(row.cell(input)) && looks_like_a_name(row.cell(target));
  };
  const bool stands_out =
      body.size() > 2 && has_names(body.front()) && std::ranges::none_of(body.subspan(1), has_names);
  return stands_out ? Verdict::doubtful_example : Verdict::example;
}

}  // namespace

Layout find_layout(const TextFile& file, const Table& table, const Wanted& wanted, const ReadOptions& options) {
  const std::span<const Row> rows = table.rows;
  std::optional<Index> header;
  if (table.keyed) {
    header = 0;
  } else if (is_name(options.input_column)) {
    header = header_with(file, rows, options.input_column, wanted, options);
  } else if (is_name(options.target_column) && wanted.needs_target) {
    header = header_with(file, rows, options.target_column, wanted, options);
  } else if (options.header != Header::absent) {
    header = known_header(rows, wanted);
  }
  const Index title = header ? *header : title_rows(rows, wanted);
  if (!header && options.header != Header::present) return {.title = rows.first(title), .body = rows.subspan(title)};
  return {.title = rows.first(title), .header = &rows[title], .body = rows.subspan(title + 1)};
}

bool has_known_header(std::span<const Row> rows, const Wanted& wanted) {
  return known_header(rows, wanted).has_value();
}

bool starts_with_header(const TextFile& file, std::span<const Row> body, Index input, Index target,
                        const Wanted& wanted, const ReadOptions& options) {
  const Row& first = body.front();
  const Verdict verdict = wanted.targets == Targets::numbers ? judge_by_number(first.cell(target))
                          : wanted.targets == Targets::texts ? judge_by_text(body, input, target)
                                                             : judge_by_class(body, input, target, wanted);
  if (verdict == Verdict::header) {
    note_at(
        file, options, first.line,
        fmt::format("{} is read as a header, since no other row has such a {}; give --header no if it is an example",
                    list_cells(first), target_role(wanted.targets).noun));
  } else if (verdict == Verdict::doubtful_example) {
    note_at(file, options, first.line,
            fmt::format("{} is read as an example; give --header yes if it names the columns", list_cells(first)));
  }
  return verdict == Verdict::header;
}

std::vector<Index> columns_named(const Row& header, std::string_view name) {
  std::vector<Index> exact, alike;
  const std::string wanted = normalised(printable(trimmed(name)));
  for (Index column = 0; column < header.width(); ++column) {
    if (header.cells[column] == wanted) exact.push_back(column);
    if (folded(header.cells[column]) == folded(wanted)) alike.push_back(column);
  }
  return exact.empty() ? alike : exact;
}

std::string list_cells(const Row& row) {
  constexpr Index kListed = 12;
  std::string list;
  for (Index column = 0; column < std::min(row.extent(), kListed); ++column) {
    list += (column == 0 ? "" : ", ") + excerpt(row.cells[column]);
  }
  return row.extent() > kListed ? list + ", ..." : list;
}

}  // namespace elman::tabular
