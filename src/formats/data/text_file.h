#pragma once

// From a file's bytes to text. Every reader starts here, so none has to know about encodings or line ends.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/arithmetic.h"
#include "base/message.h"

namespace elman {

/// The path that stands for standard input.
inline constexpr std::string_view kStandardInput = "-";

struct TextFile {
  std::string name;  ///< For messages. Its extension is a hint at the format.
  std::string text;
  /// In a piece of a longer input: after so many of its lines, so many others are left out.
  Index lines_before_gap = 0, lines_in_gap = 0;

  /// The number in the whole input of a line of `text`.
  Index real_line(Index line) const { return line > lines_before_gap ? line + lines_in_gap : line; }
};

/// What messages call the file at this path.
std::string input_name(const std::string& path);

/// A file's bytes, all at once. Pipes are read too, and gzip is unpacked.
TextFile read_bytes(const std::string& path);

/// Gives UTF-8 with composed accents (NFC), "\n" at line ends and no byte-order mark. Takes UTF-8, and UTF-16 or UTF-32
/// that starts with a mark. Anything else is a bad_input Error that gives the line and the byte offset.
TextFile decode_text(TextFile bytes);

/// Reads and decodes a file, in the `encoding` that iconv knows by this name if one is given. It stops at the first
/// line that is longer than kLongestLine. In a file whose lines end in "\n", a "\r" within a line is kept and does not
/// end it.
///
/// Whenever a pipe pauses, `on_pause` gets the text so far, and may take whole lines off its front. The result then has
/// only the rest.
TextFile read_text(const std::string& path, const std::string& encoding = {},
                   const std::function<void(std::string&)>& on_pause = {});

/// Valid UTF-8 as decode_text would give it: for text that was escaped in its file.
std::string normalised(std::string text);

struct Line {
  std::string_view text;  ///< Without its "\n".
  Index number = 0;       ///< From 1.
};

/// Views of `text`, whose last line needs no "\n".
std::vector<Line> lines_of(std::string_view text);

/// Takes the first line off the front of `text`, and gives it without its "\n".
std::string_view take_line(std::string_view& text);

/// Walks through a text's lines, and holds only one.
class LineReader {
 public:
  explicit LineReader(std::string_view all) : rest_(all) {}

  /// Both return false at the end, where `text` is empty. The second passes over blank lines.
  bool next();
  bool next_filled();

  std::string_view text;  ///< Without the white space around it.
  Index number = 0;       ///< From 1.

 private:
  std::string_view rest_;
};

/// A message about a place in a file, as "name:line: what".
Message at_line(const TextFile& file, Index line, const Message& what);

/// Throws a bad_input Error with such a message.
[[noreturn]] void fail_at(const TextFile& file, Index line, const Message& cause);

}  // namespace elman
