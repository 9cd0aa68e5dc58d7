#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "base/checksum.h"
#include "formats/data/spool.h"
#include "fuzz/targets.h"
#include "inference/streaming/named_stack.h"
#include "train/checkpoint.h"

namespace elman::fuzz {
namespace {

/// With the header's length and the checksum put right, as anyone can do: else no change would get past them. Bytes
/// whose first is odd are left as they are.
std::string sealed(std::string bytes) {
  constexpr std::string_view kKey = "\"checksum\":\"xxh3-64:", kLastEntry = "]}}", kBlank = "0000000000000000";
  constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);
  const std::size_t key = bytes.find(kKey, kLengthBytes), digits = key + kKey.size();
  const std::size_t last = key == std::string::npos ? key : bytes.find(kLastEntry, digits + kBlank.size());
  if (last == std::string::npos || (bytes.front() & 1) != 0) return bytes;
  const std::uint64_t length =
      std::min(bytes.find_first_not_of(' ', last + kLastEntry.size()), bytes.size()) - kLengthBytes;
  std::memcpy(bytes.data(), &length, kLengthBytes);
  bytes.replace(digits, kBlank.size(), kBlank);
  return bytes.replace(digits, kBlank.size(), fmt::format("{:016x}", checksum_of(bytes)));
}

template <class Read>
TensorFile read_file(const std::string& bytes, const Read& read) {
  const Descriptor file(::memfd_create("model", MFD_CLOEXEC));
  expect(::write(file.number(), bytes.data(), bytes.size()) == std::ssize(bytes));
  return read(fmt::format("/proc/self/fd/{}", file.number()));
}

/// As a streamer does, which takes any program's file.
void find_stack_in(const std::string& bytes) {
  constexpr std::string_view kPrefix = "rnn.";
  const auto read = [&](const std::string& path) {
    return read_any_safetensors(path, [&](std::string_view name) { return names_a_weight(name, kPrefix); });
  };
  const TensorFile file = read_file(bytes, read);
  const NamedStack stack = find_stack(file, kPrefix, {});
  expect(std::ssize(stack.weights) == stack.description.sublayers());
}

}  // namespace

bool model(std::string_view bytes) {
  refusal([&] { find_stack_in(sealed(std::string(bytes))); });
  SavedModel saved;
  const auto load = [&] {
    TensorFile stored =
        read_file(sealed(std::string(bytes)), [](const std::string& path) { return read_model_file(path); });
    checkpoint_in(stored, "a");
    saved = model_of(stored, "a");
  };
  if (!refusal(load).empty()) return false;
  // A model that was accepted can be saved and loaded again, and no token of any text lies outside its embedding.
  TensorFile file = tensor_file_of(saved);
  expect(model_of(file, "again").weights == saved.weights);
  refusal([&] {
    for (const TokenId id : saved.encoding.inputs.encode("a cat\né", saved.encoding.unit)) {
      expect(id >= 0 && id < saved.description.vocabulary);
    }
  });
  return true;
}

}  // namespace elman::fuzz
