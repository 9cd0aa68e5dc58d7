#include "formats/data/text_file.h"

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "base/unicode.h"
#include "formats/data/byte_source.h"
#include "formats/data/text_decoder.h"

namespace elman {
namespace {

/// Whether no "\n" ends a line. A spreadsheet that ends its rows with "\r" still writes "\n" within a quoted cell.
bool lines_end_in_cr(std::string_view text) {
  bool quoted = false, any = false;
  for (const char byte : text) {
    if (byte == '"') quoted = !quoted;
    if (byte == '\n' && !quoted) return false;
    any = any || byte == '\n';
  }
  return !(any && quoted);
}

/// Takes each "\r" that is part of a line's end, as "\r\r\n" leaves one, and gives that line a plain "\n".
void drop_cr_at_line_ends(std::string& text) {
  if (text.find('\r') == std::string::npos) return;
  std::size_t kept = 0;
  for (const char byte : text) {
    while (byte == '\n' && kept > 0 && text[kept - 1] == '\r') --kept;
    text[kept++] = byte;
  }
  text.resize(kept);
}

void settle_line_ends(std::string& text) {
  if (text.find('\r') == std::string::npos) return;
  drop_cr_at_line_ends(text);
  // The last line's end says nothing: an editor may have added it.
  if (lines_end_in_cr(std::string_view(text).substr(0, text.find_last_not_of('\n') + 1))) {
    std::ranges::replace(text, '\r', '\n');
  }
}

}  // namespace

std::string input_name(const std::string& path) { return path == kStandardInput ? "standard input" : path; }

TextFile read_bytes(const std::string& path) {
  TextFile file{.name = input_name(path)};
  read_source(path, [&](std::string_view piece) { file.text += piece; });
  return file;
}

TextFile decode_text(TextFile bytes) {
  bytes.text = TextDecoder(bytes.name).decode(bytes.text, true);
  return bytes;
}

TextFile read_text(const std::string& path, const std::string& encoding,
                   const std::function<void(std::string&)>& on_pause) {
  TextFile file{.name = input_name(path)};
  TextDecoder decoder(file.name, encoding, LoneCr::kept);
  const Index most_bytes = machine_memory() / 4;
  std::size_t line_start = 0;
  const auto append = [&](const std::string& text) {
    if (file.text.size() - line_start + std::min(text.find_first_of("\r\n"), text.size()) > std::size_t{kLongestLine}) {
      fail_at(file, 1 + std::ranges::count(file.text, '\n'),
              fmt::format("this line is longer than the limit of {} MiB; put each example on a line of its own",
                          kLongestLine >> 20));
    }
    if (std::ssize(file.text) > most_bytes) {
      fail(Error::Kind::out_of_memory,
           "{} holds over {} MiB, a quarter of this machine's memory and swap; give a part of it", file.name,
           most_bytes >> 20);
    }
    if (const std::size_t end = text.find_last_of("\r\n"); end != std::string::npos)
      line_start = file.text.size() + end + 1;
    file.text += text;
  };
  const std::function<void()> offer_lines = [&] {
    append(decoder.finish_line());
    const Index lines = std::ranges::count(file.text, '\n');
    if (lines == 0) return;
    const std::size_t unended = file.text.size() - line_start;
    drop_cr_at_line_ends(file.text);
    on_pause(file.text);
    file.lines_in_gap += lines - std::ranges::count(file.text, '\n');
    line_start = file.text.size() - unended;
  };
  read_source(
      path, [&](std::string_view piece) { append(decoder.decode(piece, false)); }, on_pause ? offer_lines : nullptr);
  append(decoder.decode({}, true));
  file.lines_in_gap > 0 ? drop_cr_at_line_ends(file.text) : settle_line_ends(file.text);
  return file;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::vector<Line> lines_of(std::string_view text) {
  std::vector<Line> lines;
  while (!text.empty()) lines.push_back({take_line(text), std::ssize(lines) + 1});
  return lines;
}

bool LineReader::next() {
  const bool more = !rest_.empty();
  text = trimmed(take_line(rest_));
  number += more ? 1 : 0;
  return more;
}

bool LineReader::next_filled() {
  while (next()) {
    if (!text.empty()) return true;
  }
  return false;
}

Message at_line(const TextFile& file, Index line, const Message& what) {
  return message("{}:{}: {}", file.name, file.real_line(line), what);
}

void fail_at(const TextFile& file, Index line, const Message& cause) {
  fail(Error::Kind::bad_input, at_line(file, line, cause));
}

}  // namespace elman
