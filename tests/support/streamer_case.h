#pragma once

// A check's case on a streamer of elman.h, beside what the float64 reference makes of it.

#include <algorithm>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "elman/elman.h"
#include "verify/stack_case.h"

namespace elman::test {

using Floats = std::vector<float>;

/// Weights by PyTorch's names. A test may change or remove some before it lists them.
struct NamedWeights {
  NamedWeights(const check::StackCase& tested, const check::StackData& data) {
    constexpr std::size_t kGradientMark = std::string_view("d_").size();
    for (int sublayer = 0; sublayer < tested.description.sublayers(); ++sublayer) {
      for (const check::WeightMember& member : check::kWeightMembers) {
        const reference::Array& array = data.input.weights[sublayer].*member.array;
        if (array.empty()) continue;
        matrices[check::name_in_sublayer(tested.description, member.gradient_name.substr(kGradientMark), sublayer)] = {
            array.rows, {array.values.begin(), array.values.end()}};
      }
    }
  }

  std::vector<elman_weight> list() {
    std::vector<elman_weight> weights;
    for (auto& [name, each] : matrices) {
      const Index width = std::ssize(each.values) / each.rows;
      weights.push_back({name.c_str(), elman_dense(each.values.data(), ELMAN_FP32, 1, each.rows, width)});
    }
    return weights;
  }

  struct Matrix {
    Index rows = 0;
    Floats values;
  };
  std::map<std::string, Matrix> matrices;
};

class StreamerCase {
 public:
  /// Starts from the case's initial state.
  StreamerCase(elman_device* device, const check::StackCase& tested, std::int32_t precision, Index max_steps = 0)
      : case_(tested), data_(make_data(tested)), streamer_(nullptr, elman_streamer_destroy) {
    NamedWeights named(tested, data_);
    const std::vector<elman_weight> weights = named.list();
    const std::string_view name = description_of(tested.description.cell).users_name();
    const auto cell = std::ranges::find(named_cells(), name, [](Cell each) { return name_of(each); });
    const elman_streamer_description description{.size = sizeof description,
                                                 .weights = weights.data(),
                                                 .weight_count = weights.size(),
                                                 .cell = ELMAN_TANH + static_cast<int>(*cell),
                                                 .precision = precision,
                                                 .batch = tested.batch,
                                                 .max_steps = max_steps,
                                                 .heads = tested.description.groups,
                                                 .cell_clip = tested.description.cell_clip};
    elman_streamer* made = nullptr;
    throw_unless_ok(elman_streamer_create(device, &description, &made));
    streamer_.reset(made);
    x.assign(data_.input.x.values.begin(), data_.input.x.values.end());
    restart();
  }

  elman_streamer* get() const { return streamer_.get(); }
  Index y_width() const { return case_.description.directions() * case_.description.output(); }
  const std::int32_t* lengths() const { return case_.ragged ? data_.input.lengths.data() : nullptr; }

  void restart() {
    for (int which = 0; which < state_count(); ++which) {
      const reference::Vector& initial = data_.input.initial.at(which).values;
      const Floats values(initial.begin(), initial.end());
      throw_unless_ok(elman_streamer_set_state(get(), which, ELMAN_ALL_ROWS, values.data(), values.size()));
    }
  }

  Floats state(int which) const {
    Floats values(data_.input.initial.at(which).values.size(), kPoison);
    throw_unless_ok(elman_streamer_get_state(get(), which, ELMAN_ALL_ROWS, values.data(), values.size()));
    return values;
  }

  /// Runs all the steps, in calls that take their sizes from `pieces` in turn. Gives y, and then each final state.
  std::vector<Floats> run(const std::vector<Index>& pieces) {
    Floats y(case_.steps * case_.batch * y_width(), kPoison);
    std::vector<std::int32_t> own(case_.batch);
    for (Index first = 0, call = 0, steps = 0; first < case_.steps; first += steps, ++call) {
      steps = lesser(pieces[call % pieces.size()], case_.steps - first);
      for (Index row = 0; lengths() && row < case_.batch; ++row)
        own[row] = static_cast<std::int32_t>(std::clamp<Index>(lengths()[row] - first, 0, steps));
      throw_unless_ok(elman_streamer_run(get(), &x[first * case_.batch * case_.description.input], steps,
                                         lengths() ? own.data() : nullptr, &y[first * case_.batch * y_width()]));
    }
    return with_states(y);
  }

  std::vector<Floats> with_states(const Floats& y) const {
    std::vector<Floats> results{y};
    for (int which = 0; which < state_count(); ++which) results.push_back(state(which));
    return results;
  }

  /// The largest relative error among such results.
  double error_of(const std::vector<Floats>& results) const {
    const reference::Stack expected(data_.input);
    double error = check::relative_error(results.front(), expected.y().values);
    for (int which = 0; which < state_count(); ++which)
      error = greater(error, check::relative_error(results[which + 1], expected.final().at(which).values));
    return error;
  }

  static constexpr float kPoison = std::numeric_limits<float>::quiet_NaN();
  Floats x;  ///< NaN in padding.

 private:
  static void throw_unless_ok(elman_status status) {
    if (status != ELMAN_OK) throw std::runtime_error(elman_last_error());
  }

  int state_count() const { return description_of(case_.description.cell).state_count(); }

  check::StackCase case_;
  check::StackData data_;
  std::unique_ptr<elman_streamer, void (*)(elman_streamer*)> streamer_;
};

}  // namespace elman::test
