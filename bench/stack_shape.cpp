#include "stack_shape.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <sstream>

#include "base/fail.h"
#include "base/random.h"
#include "core/cell_list.h"
#include "settings.h"

namespace elman::bench {

StackShape StackShape::named(const std::string& name) {
  std::istringstream words(name);
  std::string word;
  words >> word;
  StackShape shape{.cell = value_named(kCells, word)};
  while (words >> word) {
    int number = 0;
    if (word.size() > 2) std::from_chars(word.data() + 2, word.data() + word.size(), number);
    if (word.starts_with("H=")) shape.hidden = number;
    if (word.starts_with("B=")) shape.batch = number;
    if (word.starts_with("T=")) shape.steps = number;
    if (word.starts_with("I=")) shape.input = number;
    if (word.starts_with("L=")) shape.layers = number;
    if (word.starts_with("N=")) shape.groups = number;
    shape.alone |= word == "alone";
    shape.bidirectional |= word == "bi";
    shape.ragged |= word == "ragged";
    shape.resets |= word == "resets";
  }
  require(shape.hidden > 0 && shape.batch > 0 && shape.steps > 0 && shape.name() == name, "'{}' is no shape's name",
          name);
  return shape;
}

StackDescription StackShape::description(Precision precision, bool training) const {
  // No random c comes near this, so rounding cannot change which gradients pass. The arithmetic is the same.
  constexpr float kCellClip = 64;
  const CellDescription& form = description_of(cell);
  const Index gate_columns = (bidirectional ? 2 : 1) * hidden * form.gates;
  return {.cell = cell,
          .precision = precision,
          .input = alone       ? gate_columns
                   : input > 0 ? input
                               : hidden,
          .hidden = hidden,
          .layers = layers,
          .bidirectional = bidirectional,
          .max_steps = steps,
          .max_batch = batch,
          .training = training,
          .groups = groups,
          .gate_inputs = alone,
          .cell_clip = form.clips && !form.normalises ? kCellClip : 0};
}

LayerShape StackShape::layer(Precision precision, bool training) const {
  return {.cell = cell,
          .precision = precision,
          .input = input > 0 ? input : hidden,
          .hidden = hidden,
          .output = hidden,
          .rows = batch,
          .steps = steps,
          .training = training};
}

std::vector<std::int32_t> StackShape::lengths() const {
  std::vector<std::int32_t> result(batch, static_cast<std::int32_t>(steps));
  SeededRandom random(1);
  for (Index row = 1; ragged && row < batch; ++row) result[row] = static_cast<std::int32_t>(1 + random.below(steps));
  std::ranges::sort(result, std::greater{});
  return result;
}

std::vector<std::uint8_t> StackShape::reset_marks() const {
  std::vector<std::uint8_t> marks(resets ? steps * batch : 0);
  SeededRandom random(2);
  for (std::uint8_t& mark : marks) mark = random.uniform() < 0.03 ? 1 : 0;
  if (resets) marks[steps / 2 * batch] = 1;  // So that even a tiny batch has one.
  return marks;
}

double StackShape::flops(bool training) const {
  const StackDescription stack = description(Precision::fp32, training);
  const std::vector<std::int32_t> rows = lengths();
  double widths = 0;
  for (int layer = 0; layer < layers; ++layer) {
    widths += static_cast<double>((stack.takes_gates(layer) ? 0 : stack.layer_input(layer)) + stack.group_units());
  }
  return (training ? 6.0 : 2.0) * gate_count(cell) * static_cast<double>(hidden) * widths * stack.directions() *
         std::accumulate(rows.begin(), rows.end(), 0.0);
}

std::string StackShape::name() const {
  return fmt::format("{} H={} B={} T={}{}{}{}{}{}{}{}", name_of(cell), hidden, batch, steps,
                     input > 0 && input != hidden ? fmt::format(" I={}", input) : "",
                     layers > 1 ? fmt::format(" L={}", layers) : "", groups > 1 ? fmt::format(" N={}", groups) : "",
                     alone ? " alone" : "", bidirectional ? " bi" : "", ragged ? " ragged" : "",
                     resets ? " resets" : "");
}

}  // namespace elman::bench
