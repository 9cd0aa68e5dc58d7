#include "tune/kernel_cache.h"

#include <fmt/core.h>

#include <fstream>
#include <optional>

#include "base/atomic_file.h"
#include "base/cache_folder.h"
#include "core/gpu_kernels.h"
#include "elman/error.h"

namespace elman {
namespace {

/// All that a timing depends on. GPUs of one model share their entries, whatever their numbers.
std::string key_of(const DeviceInfo& device, const StackDescription& stack, const StackOptions& options) {
  const std::string_view model = std::string_view(device.description).substr(device.description.find(' ') + 1);
  return fmt::format(
      "elman {} checked on {} SMs={} {} {} I={} H={} N={} R={} L={} D={} bias={} gates={} clip={} dropout={},{} T={} "
      "B={} "
      "training={} shards={} chunk={} streams={} checkpointed={} memory={}{}",
      ELMAN_VERSION, model, device.multiprocessors, name_of(stack.cell), name_of(stack.precision), stack.input,
      stack.hidden, stack.groups, stack.projection, stack.layers, stack.directions(), stack.bias, stack.gate_inputs,
      stack.cell_clip > 0, stack.dropout > 0, stack.recurrent_dropout > 0, stack.max_steps, stack.max_batch,
      stack.training, options.shards, options.chunk_steps, options.streams, options.checkpointed, options.memory_budget,
      options.parallel_time ? " parallel" : "");
}

std::string entry_of(std::string_view key, Kernel kernel) { return fmt::format("{}\n{}\n", key, name_of(kernel)); }

std::optional<Kernel> read_entry(const std::filesystem::path& path, std::string_view key) {
  constexpr std::size_t kLongestEntry = 4096;
  std::string content(kLongestEntry, '\0');
  content.resize(std::ifstream(path, std::ios::binary).read(content.data(), kLongestEntry).gcount());
  for (const Kernel kernel : kGpuKernels) {
    if (content == entry_of(key, kernel)) return kernel;
  }
  return {};
}

/// Returns why it failed, or nothing.
std::string write_entry(const std::filesystem::path& path, std::string_view entry) {
  std::error_code failure;
  std::filesystem::create_directories(path.parent_path(), failure);
  if (failure) return fmt::format("cannot make {}: {}", path.parent_path().string(), failure.message());
  try {
    write_atomically(path.string(), entry);
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

}  // namespace

std::filesystem::path default_kernel_cache() { return cache_folder("kernels"); }

KernelChoice choose_by_timing(Backend& backend, const StackDescription& description, const StackOptions& options,
                              const std::filesystem::path& folder) {
  const std::string key = key_of(backend.info(), description, options);
  const std::filesystem::path path = folder / fmt::format("{:016x}", std::hash<std::string>{}(key));
  if (const std::optional<Kernel> cached = folder.empty() ? std::nullopt : read_entry(path, key)) return {*cached};
  KernelChoice choice{.trials = time_kernels(backend, description, options)};
  choice.kernel = choice.trials.timings.front().kernel;
  if (!choice.trials.faults.empty()) return choice;
  choice.trouble = folder.empty() ? "set HOME or XDG_CACHE_HOME" : write_entry(path, entry_of(key, choice.kernel));
  return choice;
}

std::string describe(const KernelChoice& choice) {
  if (choice.trials.timings.empty()) return fmt::format("the {} kernel, as timed before", name_of(choice.kernel));
  std::string text;
  for (const KernelTiming& timing : choice.trials.timings) {
    text += fmt::format("{}{} {:.0f} us", text.empty() ? "timed " : ", ", name_of(timing.kernel), timing.microseconds);
  }
  for (const std::string& fault : choice.trials.faults) text += fmt::format("; {}", fault);
  if (!choice.trials.faults.empty()) text += "; please report what `elman check` prints";
  return choice.trouble.empty() ? text : fmt::format("{}; not cached ({})", text, choice.trouble);
}

}  // namespace elman
