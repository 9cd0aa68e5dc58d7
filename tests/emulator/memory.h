#pragma once

// Memory that starts as NaN and notices trespass. A far access hits a page that cannot be touched; a near write
// disturbs a margin, which is inspected afterwards.

#include <cstddef>
#include <optional>
#include <span>

namespace elman::emulator {

/// Fills with what is NaN in every format. `memory` is aligned to two bytes.
void poison(std::span<std::byte> memory);

/// Poisoned pages between two stretches that cannot be touched. They take up no room until they are written.
class FencedPages {
 public:
  explicit FencedPages(std::size_t least_bytes);
  FencedPages(const FencedPages&) = delete;
  FencedPages& operator=(const FencedPages&) = delete;
  ~FencedPages();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

/// Bytes as near the end of some pages as their alignment allows, with a margin on either side.
class GuardedBytes {
 public:
  static constexpr std::size_t kMargin = 256;

  GuardedBytes() = default;
  /// `pages` must hold the size, the alignment and a margin.
  GuardedBytes(const FencedPages& pages, std::size_t size, std::size_t alignment);

  std::span<std::byte> bytes() const { return bytes_; }
  bool contains(const void* first, std::size_t size) const;
  /// Faults if a margin has been written. `kind` is as in "shared".
  void inspect(const char* kind) const;

 private:
  std::span<std::byte> before_, bytes_, after_;
};

/// In place of a device's number, the owner of pinned host memory.
inline constexpr int kPinned = -1;

void* allocate(std::size_t bytes, int owner);
/// False unless `memory` came from allocate.
bool release(void* memory);
std::size_t allocated_bytes(int owner);
/// Empty for pageable host memory.
std::optional<int> owner_of(const void* pointer);

/// Faults unless the bytes lie within one allocation of that device, or of pinned memory.
void require_reachable(const void* first, std::size_t size, int device, const char* what);
void inspect_allocations();

}  // namespace elman::emulator
