// Each text has a folder, named for its checksum and unit, which holds:
//   tokens   what the Tokeniser wrote, then a checksum of that. Whoever has it mapped holds a shared lock on it.
//   source   a symbolic link to the file that it was last used for.
//   stamp    a symbolic link whose text is that file's size and times, as they were then.
//   lock     held by whoever makes or removes the tokens.
// Locks only save work and spare files in use: where a file system has none, the checksums still decide.

#include "formats/data/corpus_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "base/fail.h"
#include "base/unicode.h"
#include "formats/data/byte_source.h"
#include "formats/data/spool.h"

namespace elman {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kChecksumBytes = sizeof(std::uint64_t);

/// False only if another process holds the lock and LOCK_NB says not to wait.
bool lock(const Descriptor& file, int operation) {
  while (::flock(file.number(), operation) != 0) {
    if (errno != EINTR) return errno != EWOULDBLOCK;
  }
  return true;
}

/// Changes whenever the file is written or replaced. Empty if it is gone; nothing if that cannot be told.
std::optional<std::string> stamp_of(const fs::path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) return errno == ENOENT || errno == ENOTDIR ? std::optional("") : std::nullopt;
  return fmt::format("{} {}.{} {}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

void set_link(const fs::path& link, const fs::path& text) {
  std::error_code ignored;
  if (fs::read_symlink(link, ignored) == text) return;
  fs::remove(link, ignored);
  fs::create_symlink(text, link, ignored);
}

/// Removes the entries that no process is using and that are `stale`, by their folder and their source.
void remove_entries(const fs::path& folder, const std::function<bool(const fs::path&, const fs::path&)>& stale) {
  std::error_code error, ignored;
  for (fs::directory_iterator next(folder, error), end; !error && next != end; next.increment(error)) {
    const fs::path entry = next->path(), source = fs::read_symlink(entry / "source", ignored);
    if (source.empty() || !stale(entry, source)) continue;
    const Descriptor making(entry / "lock", O_RDWR), tokens(entry / "tokens", O_RDWR);
    if (making && lock(making, LOCK_EX | LOCK_NB) && lock(tokens, LOCK_EX | LOCK_NB)) fs::remove_all(entry, ignored);
  }
}

bool has_lost_its_text(const fs::path& entry, const fs::path& source) {
  std::error_code unstamped;
  const std::string then = fs::read_symlink(entry / "stamp", unstamped);
  const std::optional<std::string> now = stamp_of(source);
  return now && (now->empty() || (!unstamped && *now != then));
}

/// zlib unpacks only gzip, and a model of any other packed bytes would learn nothing.
void refuse_packed_bytes(const std::string& path) {
  for (const std::string_view ending : {".bz2", ".xz", ".zst", ".zip", ".7z"}) {
    if (!ascii_lower(path).ends_with(ending)) continue;
    fail(Error::Kind::bad_input,
         "{} is named as a compressed file, and only gzip is read; unpack it, or give it on standard input to take its "
         "bytes as they are",
         path);
  }
}

class CorpusOpener {
 public:
  CorpusOpener(const std::string& path, Unit unit, const CacheOptions& options)
      : path_(path), unit_(unit), options_(options) {}

  TokenisedText open() {
    std::error_code error;
    source_ = fs::canonical(path_, error);
    const auto bytes = static_cast<Index>(fs::file_size(source_, error));
    if (path_ == kStandardInput || error || bytes < options_.least_bytes || !options_.enabled) return tokenise_into({});
    if (options_.folder.empty()) return without_cache("neither HOME nor XDG_CACHE_HOME is set");

    stamp_ = stamp_of(source_).value_or("");
    Checksum content;
    content.add(options_.encoding);
    read_source(path_, [&](std::string_view piece) { content.add(piece); });
    checksum_ = content.value();
    entry_ = options_.folder / fmt::format("{:016x}-{}", checksum_, name_of(unit_));
    if (auto kept = open_kept()) return *kept;
    fs::create_directories(entry_, error);
    const Descriptor making(entry_ / "lock", O_RDWR | O_CREAT);
    if (!making) return without_cache(error ? error.message() : std::strerror(errno));
    lock(making, LOCK_EX);
    if (auto kept = open_kept()) return *kept;
    remove_stale_entries();
    return make_entry();
  }

 private:
  void note(const std::string& what) const {
    if (options_.note) options_.note(fmt::format("{}: {}", input_name(path_), what));
  }

  void tell_of_move(std::string_view cause, std::string_view place) const {
    note(fmt::format("cannot store its tokens ({}), so they go to {}; XDG_CACHE_HOME chooses the cache's folder", cause,
                     place));
  }

  TokenisedText without_cache(std::string_view cause) {
    tell_of_move(cause, "a temporary file");
    return tokenise_into({});
  }

  TokenisedText tokenise_into(Descriptor file) {
    Spool spool(std::move(file), options_.least_bytes, [this](auto cause, auto place) { tell_of_move(cause, place); });
    Checksum written;
    Tokeniser tokeniser(
        input_name(path_), unit_,
        [&](std::string_view bytes) {
          written.add(bytes);
          spool.write(bytes);
        },
        options_.encoding);
    read_source(path_, [&](std::string_view piece) { tokeniser.add(piece); });
    tokeniser.finish();
    const std::uint64_t checksum = written.value();
    spool.write(bytes_of(&checksum, 1));
    const auto [bytes, owner] = spool.finish();
    in_given_file_ = spool.in_given_file();
    return {bytes.substr(0, bytes.size() - kChecksumBytes), owner};
  }

  std::optional<TokenisedText> open_kept() const {
    Descriptor file(entry_ / "tokens", O_RDONLY);
    lock(file, LOCK_SH);
    const auto [bytes, owner] = map_file(std::move(file));
    if (bytes.size() < kChecksumBytes) return {};
    const std::string_view body = bytes.substr(0, bytes.size() - kChecksumBytes);
    Checksum found;
    scan_mapped(body, [&](std::string_view block) { found.add(block); });
    if (const std::uint64_t checksum = found.value(); !bytes.ends_with(bytes_of(&checksum, 1))) return {};
    try {
      TokenisedText text(body, owner);
      if (text.source_checksum() != checksum_ || text.unit() != unit_) return {};
      link_source();
      return text;
    } catch (const Error&) {
      return {};  // Another release's format.
    }
  }

  void link_source() const {
    // The entries of this content in other units follow the file too, if it has moved or was touched.
    for (const Unit unit : kUnits) {
      const fs::path entry = options_.folder / fmt::format("{:016x}-{}", checksum_, name_of(unit));
      set_link(entry / "source", source_);
      set_link(entry / "stamp", stamp_);
    }
  }

  TokenisedText make_entry() {
    std::error_code ignored;
    const fs::path partial = entry_ / "partial";
    link_source();
    fs::remove(partial, ignored);
    Descriptor file(partial, O_RDWR | O_CREAT | O_EXCL);
    if (!file) return without_cache(std::strerror(errno));
    lock(file, LOCK_SH);
    note(fmt::format("tokenising it once, into {}", entry_.string()));
    try {
      TokenisedText text = tokenise_into(std::move(file));
      in_given_file_ ? fs::rename(partial, entry_ / "tokens", ignored) : void(fs::remove(partial, ignored));
      return text;
    } catch (...) {
      fs::remove_all(entry_, ignored);
      throw;
    }
  }

  /// Makes room for a new entry. Those of this content stay, whatever their unit, since the file may only have moved.
  void remove_stale_entries() const {
    const std::string content = fmt::format("{:016x}-", checksum_);
    remove_entries(options_.folder, [&](const fs::path& entry, const fs::path& source) {
      return !entry.filename().string().starts_with(content) && (source == source_ || has_lost_its_text(entry, source));
    });
  }

  const std::string& path_;
  Unit unit_;
  const CacheOptions& options_;
  fs::path source_, entry_;
  std::string stamp_;
  std::uint64_t checksum_ = 0;
  bool in_given_file_ = false;
};

}  // namespace

TokenisedText open_corpus(const std::string& path, Unit unit, const CacheOptions& options) {
  if (unit == Unit::byte) refuse_packed_bytes(path);
  TokenisedText text = CorpusOpener(path, unit, options).open();
  if (options.enabled) remove_stale_corpora(options.folder);
  return text;
}

void remove_stale_corpora(const fs::path& folder) noexcept {
  try {
    remove_entries(folder, has_lost_its_text);
  } catch (const std::bad_alloc&) {
    return;  // The next run will try again.
  }
}

}  // namespace elman
