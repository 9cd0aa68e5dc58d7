#pragma once

// What the rest of elman knows of a cell. Time loops, the planner and staging read this description, and never ask
// which cell they have. Each cell's file in core/cells holds its description and its arithmetic.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/gpu_kernels.h"

namespace elman {

inline constexpr int kMostStates = 4;
/// Where h is among a cell's states. It is the one that is output and multiplied by W.
inline constexpr int kH = 0;

/// What layer normalisation adds to a variance.
inline constexpr float kNormEpsilon = 1e-5F;

enum class Activation : std::uint8_t { tanh, relu };

/// Neighbouring gates of W that feed neighbouring pre-activations, so that one product serves them all.
struct GateRun {
  int first_gate = 0, first_preactivation = 0;
  int gates = 0;
};

/// A step of a unit starts from its pre-activations, which come in this order:
///
///     one for each gate         U x + W h + both biases; for a split gate, only U x + bias_ih
///     one for each split gate   W h + bias_hh
///     the unit parameters       no product feeds these, so they act as biases on their own
///
/// The first two kinds are its sums.
struct CellDescription {
  std::string_view name;
  std::string_view form_of;  ///< If users reach it by an option of another cell, that cell's name.
  int model_format = 0;      ///< The first format of the model file that had the cell.

  int gates = 1;            ///< G: U and W have so many rows for each unit.
  int split_gates = 0;      ///< So many of the last gates get U x and W h apart, as the GRU's candidate does.
  int unit_parameters = 0;  ///< Numbers that each unit learns, besides its weights and biases.
  int gains = 0;            ///< So many of the first of those start at one, and the others at zero.
  bool clips = false;       ///< It clamps its c to a limit that the layer gives.
  bool normalises = false;  ///< It is layer-normalised: see core/cells/normalised.h.

  std::string_view states = "h";  ///< A letter for each, starting with h.
  bool carries_h = false;         ///< A step reads the last h itself, and not only through W.
  bool can_project = false;       ///< A layer may pass h through a matrix P before it is output and fed back.

  int saved = 0;              ///< The values that forward leaves for backward, in the precision's storage type.
  int saved_finely = 0;       ///< Further ones that need absolute precision, as a saturated tanh's argument does.
  bool saves_only_h = false;  ///< Its one saved value is its output, so a backend that keeps y need not save it.
  /// The saved values give the step's h about as precisely as the storage type holds them, so a backend need not save
  /// what it feeds to W.
  bool recalls_h = false;

  /// The GPU kernels that it runs on, besides the plain step.
  KernelSet fast_kernels;
  /// It has only those instances of them that have registers to spare, which also saves most of their build time: none
  /// that multiplies by U, no candidate, no large tile in `cluster` and `grid`, and one quad of rows in `block`.
  bool lean = false;
  /// Set if the cell is nothing but this function of one sum, which other architectures can then use too.
  std::optional<Activation> activation;
  /// The share of the usual learning rate at which it trains best.
  float learning_rate_share = 1;

  constexpr std::string_view users_name() const { return form_of.empty() ? name : form_of; }
  constexpr int state_count() const { return static_cast<int>(states.size()); }
  constexpr int joined_gates() const { return gates - split_gates; }
  constexpr int sums() const { return gates + split_gates; }
  constexpr int preactivations() const { return sums() + unit_parameters; }

  /// What backward gives for a unit: its pre-activations' gradients and, if it normalises, then those of W h itself.
  constexpr int gradients() const { return preactivations() + (normalises ? gates : 0); }

  /// If it normalises: its last so many unit parameters, which the time loop applies. The gains of U x come before.
  constexpr int norm_parameters() const { return normalises ? unit_parameters - gates : 0; }

  /// The pre-activation that a gate of W feeds. Gate g of U always feeds pre-activation g.
  constexpr int preactivation_of_recurrent(int gate) const { return gate < joined_gates() ? gate : gate + split_gates; }

  /// All of W's gates. The second run may be empty.
  constexpr std::array<GateRun, 2> recurrent_runs() const {
    const GateRun joined{0, 0, joined_gates()}, split{joined_gates(), gates, split_gates};
    return joined.gates > 0 ? std::array{joined, split} : std::array{split, joined};
  }
  /// The same runs among the gradients: those that W's transpose multiplies.
  constexpr std::array<GateRun, 2> product_runs() const {
    return normalises ? std::array{GateRun{0, preactivations(), gates}, GateRun{}} : recurrent_runs();
  }

  constexpr bool has(Kernel kernel) const {
    return kernel == Kernel::plain_step || (fast_kernels.has(family_of(kernel)) && !(lean && is_candidate(kernel)));
  }
};

/// Throws an invalid_argument Error for a value that is no cell.
const CellDescription& description_of(Cell cell);

inline std::string_view name_of(Cell cell) { return description_of(cell).name; }
inline int gate_count(Cell cell) { return description_of(cell).gates; }

/// Whether this build has compiled the cell for that kernel: see ELMAN_KERNELS in cmake/Cells.cmake.
bool is_built(Cell cell, Kernel kernel);
/// Whether the cell has one of kGpuKernels, and this build has compiled it.
bool has_kernel(Cell cell, Kernel kernel);

/// The cells that users name. The others are forms of these.
std::span<const Cell> named_cells();
/// Throws an invalid_argument Error if the named cell has no such form.
Cell form_of(Cell named, bool layer_norm, bool clips);

}  // namespace elman
