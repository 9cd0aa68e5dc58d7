#include "data/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "core/fail.h"

namespace elman {
namespace {

constexpr std::size_t kExcerptCharacters = 40;

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

bool is_control(char32_t code) { return code < 0x20 || (code >= 0x7f && code < 0xa0); }

void append_composed(std::string& result, std::string_view text, int further_options = 0) {
  utf8proc_uint8_t* mapped = nullptr;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | further_options);
  const auto size = utf8proc_map(bytes_of(text), std::ssize(text), &mapped, options);
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(mapped, std::free);
  if (size < 0) fail(Error::Kind::failed, "cannot compose the text's accents: {}", utf8proc_errmsg(size));
  result.append(reinterpret_cast<const char*>(mapped), size);
}

}  // namespace

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {.code = lead};
  utf8proc_int32_t code = 0;
  const auto size = utf8proc_iterate(bytes_of(text), std::ssize(text), &code);
  if (size <= 0) return {.code = lead, .valid = false};
  return {.code = static_cast<char32_t>(code), .size = static_cast<std::size_t>(size)};
}

std::size_t find_invalid_utf8(std::string_view text) {
  for (std::size_t offset = 0; offset < text.size();) {
    const Character character = first_character(text.substr(offset));
    if (!character.valid) return offset;
    offset += character.size;
  }
  return std::string_view::npos;
}

std::string composed(std::string_view text) {
  // Characters below U+0300 never change, nor join the one before, so most text is only copied.
  const auto may_change = [](unsigned char byte) { return byte >= 0xcc; };
  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  std::string result;
  result.reserve(text.size());
  for (auto done = text.begin(); done != text.end();) {
    auto first = std::find_if(done, text.end(), may_change);
    const auto last = std::find_if(first, text.end(), is_ascii);
    if (first != last) {
      while (first != done && is_continuation(*--first)) continue;  // Takes in the letter that an accent may join.
    }
    result.append(done, first);
    if (first != last) append_composed(result, {first, last});
    done = last;
  }
  return result;
}

std::string folded(std::string_view text) {
  std::string result;
  append_composed(result, text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  return result;
}

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ');
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return code == 0x85 || category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP;
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty()) {
    const Character character = first_character(text);
    if (!character.valid || !is_space(character.code)) break;
    text.remove_prefix(character.size);
  }
  while (!text.empty()) {
    std::size_t start = text.size() - 1;
    while (start > 0 && is_continuation(text[start])) --start;
    const Character character = first_character(text.substr(start));
    if (!character.valid || !is_space(character.code) || start + character.size != text.size()) break;
    text.remove_suffix(character.size);
  }
  return text;
}

std::string ascii_lower(std::string_view text) {
  std::string result(text);
  for (char& byte : result) {
    if (byte >= 'A' && byte <= 'Z') byte = static_cast<char>(byte - 'A' + 'a');
  }
  return result;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [code, size, valid] = first_character(text);
    if (valid && (!is_control(code) || code == '\t' || code == '\n')) {
      result += text.substr(0, size);
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned>(code));
    }
    text.remove_prefix(size);
  }
  return result;
}

std::string excerpt(std::string_view text) {
  std::string result = "\"";
  for (std::size_t count = 0; count < kExcerptCharacters && !text.empty(); ++count) {
    const std::string_view character = text.substr(0, first_character(text).size);
    result += character == "\t" ? "\\t" : character == "\n" ? "\\n" : printable(character);
    text.remove_prefix(character.size());
  }
  return result + (text.empty() ? "\"" : "...\"");
}

}  // namespace elman
