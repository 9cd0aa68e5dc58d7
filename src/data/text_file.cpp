#include "data/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>

#include "core/fail.h"
#include "data/unicode.h"

namespace elman {
namespace {

using namespace std::string_view_literals;

struct WideEncoding {
  std::string_view mark;
  const char* name;
};

// UTF-32LE's mark starts with UTF-16LE's, so it comes first.
constexpr std::array kWideEncodings{WideEncoding{"\xff\xfe\0\0"sv, "UTF-32LE"},
                                    WideEncoding{"\0\0\xfe\xff"sv, "UTF-32BE"}, WideEncoding{"\xff\xfe", "UTF-16LE"},
                                    WideEncoding{"\xfe\xff", "UTF-16BE"}};
constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";

/// How the files start that people give in place of their text.
constexpr std::array kContainers{
    std::pair{"PK\3\4"sv, "a workbook or a zip archive; save the sheet as CSV in UTF-8, or unpack it"},
    std::pair{"\xd0\xcf\x11\xe0"sv, "a workbook or another Office file; save the sheet as CSV in UTF-8"},
    std::pair{"\x1f\x8b"sv, "compressed; unpack it with gunzip"}};

/// Also drops a mark at the start of any line, where joining files leaves them.
std::string with_plain_line_ends(std::string text) {
  if (text.find('\r') == std::string::npos && text.find(kUtf8Mark) == std::string::npos) return text;
  std::size_t kept = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if ((kept == 0 || text[kept - 1] == '\n') && rest.starts_with(kUtf8Mark)) {
      rest.remove_prefix(kUtf8Mark.size());
      continue;
    }
    const std::size_t size = rest.starts_with("\r\n") ? 2 : 1;
    text[kept++] = rest.front() == '\r' ? '\n' : rest.front();
    rest.remove_prefix(size);
  }
  text.resize(kept);
  return text;
}

Index line_after(std::string_view text) {
  return 1 + std::ranges::count(with_plain_line_ends(std::string(text)), '\n');
}

std::string to_utf8(TextFile& file, const WideEncoding& encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding.name);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    fail(Error::Kind::unsupported, "{}: this system cannot read {}; save the file as UTF-8", file.name, encoding.name);
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text(file.text.size() / 2 * 3, '\0');
  char *from = file.text.data(), *to = text.data();
  std::size_t unread = file.text.size(), room = text.size();
  iconv(converter.get(), &from, &unread, &to, &room);
  text.resize(text.size() - room);
  if (unread > 0) {
    fail_at(file, line_after(text),
            fmt::format("invalid {} at byte offset {}; the file is damaged or cut short, so save it again as UTF-8",
                        encoding.name, file.text.size() - unread));
  }
  return text;
}

void check_utf8(const TextFile& file) {
  const std::string_view text = file.text;
  const std::size_t offset = std::min(find_invalid_utf8(text), text.find('\0'));
  if (offset == std::string_view::npos) return;
  for (const auto& [signature, remedy] : kContainers) {
    if (text.starts_with(signature)) fail(Error::Kind::bad_input, "{} is not text but {}", file.name, remedy);
  }
  const auto byte = static_cast<unsigned char>(text[offset]);
  const std::string cause = byte == 0 ? "a zero byte (binary data, or UTF-16 with no byte-order mark)"
                                      : fmt::format("invalid UTF-8 (0x{:02x})", byte);
  fail_at(file, line_after(text.substr(0, offset)),
          fmt::format("{} at byte offset {}; save the file as UTF-8, or train a language model on it with --unit byte",
                      cause, offset));
}

}  // namespace

TextFile read_bytes(const std::string& path) {
  const bool is_input = path == kStandardInput;
  TextFile file{.name = is_input ? "standard input" : path};
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(is_input ? nullptr : std::fopen(path.c_str(), "rb"),
                                                               std::fclose);
  std::FILE* stream = is_input ? stdin : opened.get();
  std::array<char, 1 << 16> block{};
  while (stream != nullptr && std::feof(stream) == 0 && std::ferror(stream) == 0) {
    file.text.append(block.data(), std::fread(block.data(), 1, block.size(), stream));
  }
  if (stream == nullptr || std::ferror(stream) != 0) {
    fail(Error::Kind::bad_input, "cannot read {}: {}; check the path", file.name, std::strerror(errno));
  }
  return file;
}

TextFile decode_text(TextFile bytes) {
  const auto* const wide = std::ranges::find_if(
      kWideEncodings, [&](const WideEncoding& encoding) { return bytes.text.starts_with(encoding.mark); });
  if (wide == kWideEncodings.end()) {
    check_utf8(bytes);
  } else {
    bytes.text = to_utf8(bytes, *wide);
  }
  bytes.text = normalised(std::move(bytes.text));
  return bytes;
}

std::string normalised(std::string text) { return composed(with_plain_line_ends(std::move(text))); }

std::vector<Line> lines_of(std::string_view text) {
  std::vector<Line> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    lines.push_back({line, std::ssize(lines) + 1});
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

std::vector<Line> filled_lines_of(std::string_view text) {
  std::vector<Line> lines = lines_of(text);
  for (Line& line : lines) line.text = trimmed(line.text);
  std::erase_if(lines, [](const Line& line) { return line.text.empty(); });
  return lines;
}

std::string at_line(const TextFile& file, Index line, std::string_view what) {
  return fmt::format("{}:{}: {}", file.name, line, what);
}

void fail_at(const TextFile& file, Index line, std::string_view cause) {
  throw Error(Error::Kind::bad_input, at_line(file, line, cause));
}

}  // namespace elman
