#pragma once

// A recurrent stack on random data, and what the reference makes of it.
//
// Results are named "y", "y_l0" (an inner layer's), "h_n", "c_n", and in training "d_x", "d_h0", "d_c0",
// "d_weight_ih_l0", "d_bias_hh_l1_reverse" and so on. A case uses all that its description allows, which can
// add "c_steps", "d_h_reset" and "d_c_reset".

#include <cstdint>
#include <optional>
#include <string>

#include "engine/stack.h"
#include "verify/compare.h"
#include "verify/reference/stack.h"
#include "verify/test_data.h"

namespace elman::check {

/// Holds one gate near an end, as training does where it wants a long memory. For tanh, the gate is the cell's one sum.
/// Numbers past the last gate stand for the unit parameters.
struct Saturation {
  int gate = 0;
  double offset = 0;  ///< Added to its biases.
  /// Also takes the offset from the cell's balancing gate, so that an LSTM's c remembers without growing. With an open
  /// forget gate alone, a long sequence on random weights magnifies any rounding, of the weights themselves too, many
  /// times over.
  bool balanced = false;
};

struct StackCase {
  StackDescription description;  ///< The plan is for its largest T and B or for the actual ones, whichever is more.
  StackOptions options;
  Index steps = 1, batch = 1;
  bool ragged = false;  ///< Random lengths, unsorted; from three rows on, T and zero are among them.
                        ///< They are given on the host if the description has `max_real_steps`.
  bool resets = false;
  bool dropout_acts = true;                           ///< If the description has any.
  Arrangement arrangement = Arrangement::time_major;  ///< Of x, y and their gradients. `strided` goes for all tensors.
  DType sequence_type = DType::f32;                   ///< Of x, y and their gradients.
  DType weight_type = DType::f32;                     ///< Of the weights, the states and their gradients.
  std::optional<Saturation> saturation;
  std::uint64_t seed = 1;
  /// No gradient of a weight is asked for if its name contains one of these, as "_l0" or "bias".
  std::vector<std::string> frozen;
  bool avoids_ties = false;  ///< Promises so, which lets all states have gradients: see Equations::has_ties.

  StackDescription planned() const;
  bool is_frozen(std::string_view gradient_name) const;
  /// That of the precision or of the caller's types, whichever is coarsest.
  double tolerance() const;
};

/// One line that says enough to run the case again.
std::string describe(const StackCase& stack_case);

/// All that a run reads. Empty arrays are absent.
struct StackData {
  reference::StackInput input;  ///< Without masks: those come from `random`.
  reference::Array d_y;
  reference::State d_final, d_step_states;
  std::optional<RandomState> random;

  /// Sets the lengths, and x and d_y to `value` past them.
  void pad(std::vector<std::int32_t> lengths, double value);
};

/// Nothing in it is zero or symmetric, and padding is NaN.
StackData make_data(const StackCase& stack_case);

/// The reference's results, with ReLU units on where they are in `got`, and c clipped where its "c_steps" are.
Results expected_results(const StackCase& stack_case, const StackData& data, const Results& got);

/// The error of each result. Anything but zero in the padding of y or d_x is an infinite one. A saturated
/// gate's share of the weights' gradients is judged on its own too, since the other gates' would drown it.
Report judge(const StackCase& stack_case, const StackData& data, const Results& got);

/// Forward and, in training, backward, with all that they write poisoned first.
Results run_stack(Backend& backend, Stream& stream, const StackCase& stack_case, const StackData& data);

/// Makes the data, runs and judges. Throws what the Stack throws, such as an `unsupported` Error.
Report check_stack(Backend& backend, Stream& stream, const StackCase& stack_case);

/// "y_l0", or "y" for the last layer.
std::string output_name(const StackDescription& description, int layer);
/// "d_weight_ih" and 3 give "d_weight_ih_l1_reverse", if there are two directions.
std::string name_in_sublayer(const StackDescription& description, std::string_view name, int sublayer);

/// The names of the results for one of the cell's states, as "c_n" and "d_c0".
std::string final_state_name(Cell cell, int which);
std::string initial_gradient_name(Cell cell, int which);
/// Those for every step, as "c_steps" and "d_c_reset".
std::string step_state_name(Cell cell, int which);
std::string reset_gradient_name(Cell cell, int which);

/// Random weights are uniform within this bound. It is large enough that the recurrence matters, and small enough that
/// rounding errors do not grow from step to step.
double random_weight_bound(const WeightShape& shape);

/// A parameter of a sublayer, in the reference and on a device.
struct WeightMember {
  std::string_view gradient_name;
  reference::Array reference::SublayerWeights::* array;
  Tensor SublayerWeights::* tensor;
};

/// In the order of weight_shapes.
inline constexpr std::array kWeightMembers{
    WeightMember{"d_weight_ih", &reference::SublayerWeights::weight_ih, &SublayerWeights::weight_ih},
    WeightMember{"d_weight_hh", &reference::SublayerWeights::weight_hh, &SublayerWeights::weight_hh},
    WeightMember{"d_bias_ih", &reference::SublayerWeights::bias_ih, &SublayerWeights::bias_ih},
    WeightMember{"d_bias_hh", &reference::SublayerWeights::bias_hh, &SublayerWeights::bias_hh},
    WeightMember{"d_weight_hr", &reference::SublayerWeights::weight_hr, &SublayerWeights::weight_hr},
    WeightMember{"d_unit_parameters", &reference::SublayerWeights::unit_parameters, &SublayerWeights::unit_parameters}};

}  // namespace elman::check
