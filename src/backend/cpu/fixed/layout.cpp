#include "backend/cpu/fixed/layout.h"

#include <cstring>

#include "base/fail.h"
#include "core/cell_table.h"

namespace elman::cpu {
namespace {

CellStep step_of(Cell cell) {
  static constexpr auto kFinders = cell_table([]<class Type, std::size_t kPlace>() { return &cell_step_of<Type>; });
  if (const CellStep step = kFinders.at(static_cast<std::size_t>(cell))()) return step;
  fail(Error::Kind::unsupported, "weights cannot be laid out ahead for a cell with layer norm or clipping");
}

/// For each column, the row of PyTorch's U or W that it holds: see cell_step.h.
std::vector<Index> order_in_panels(Index hidden, int gates) {
  std::vector<Index> order;
  for (Index panel = 0; panel < hidden; panel += kPanelUnits) {
    for (int gate = 0; gate < gates; ++gate) {
      for (Index unit = panel; unit < lesser(panel + kPanelUnits, hidden); ++unit)
        order.push_back(gate * hidden + unit);
    }
  }
  return order;
}

}  // namespace

FixedLayout::FixedLayout(const FixedStackDescription& description, int most_threads)
    : cell(description_of(description.cell)),
      cell_step(step_of(description.cell)),
      directions(description.directions),
      projects(description.sublayers.front().projection),
      output(description.sublayers.front().recurrent.width),
      hidden(description.sublayers.front().recurrent.rows / cell.gates),
      sum_stride(round_up(cell.gates * hidden, kLine) + kLine),
      sums(lesser<Index>(most_threads, directions * description.max_rows)),
      scratch(std::clamp<Index>(ceil_div(hidden, kPanelUnits), std::ssize(sums), most_threads)) {
  for (const FixedWeights& weights : description.sublayers) {
    const auto plan = [&](const Tensor& matrix, bool reads_x) {
      if (!matrix) return FixedMatrix();
      const FixedMatrix planned(matrix, description.int8 ? numbers_for_int8(matrix, reads_x) : Numbers::fp32);
      weight_lines += planned.lines();
      return planned;
    };
    sublayers.push_back({plan(weights.input, std::ssize(sublayers) < directions), plan(weights.recurrent, false),
                         plan(weights.projection, false)});
  }

  // Weights that come near the size of the L2 cache stay in it only if a huge page spreads them evenly over its sets.
  constexpr Index kHugePage = Index{2} << 20;
  Arena counter;
  carve(counter, description.max_rows);
  const Index bytes = counter.bytes() >= kHugePage / 4 ? round_up(counter.bytes(), kHugePage) : counter.bytes();
  memory_ = allocate(bytes);
  // This also takes every page's first fault now, and not in a run.
  std::memset(memory_.get(), 0, counter.bytes());
  Arena arena(memory_.get());
  const auto places = carve(arena, description.max_rows);
  for (std::size_t i = 0; i < sublayers.size(); ++i) fill(sublayers[i], description.sublayers[i], places[i]);
}

std::vector<std::array<std::byte*, 3>> FixedLayout::carve(Arena& arena, Index rows) {
  std::vector<std::array<std::byte*, 3>> places;
  Index scratch_bytes = 0;
  for (FixedSublayer& sublayer : sublayers) {
    const auto place = [&](const FixedMatrix& matrix) {
      scratch_bytes = greater(scratch_bytes, matrix.scratch_bytes());
      return arena.take<std::byte>(matrix.bytes());
    };
    places.push_back({place(sublayer.input), place(sublayer.recurrent), place(sublayer.projection)});
    const Index stride = round_up(hidden, kLine);
    sublayer.bias = arena.take<float>(cell.preactivations() * stride);
    for (int which = 0; which < cell.state_count(); ++which) {
      sublayer.states.at(which) = arena.take<float>(rows * state_stride(which));
    }
    sublayer.other_h = arena.take<float>(rows * state_stride(kH));
    if (projects) sublayer.unprojected = arena.take<float>(rows * stride);
  }
  for (FixedSums& each : sums) {
    each = {arena.take<float>(kPositionsTogether * sum_stride),
            arena.take<float>(lesser(rows, kRowsTogether) * sum_stride)};
  }
  for (std::byte*& each : scratch) each = arena.take<std::byte>(kPositionsTogether * scratch_bytes);
  return places;
}

void FixedLayout::fill(FixedSublayer& sublayer, const FixedWeights& weights,
                       const std::array<std::byte*, 3>& places) const {
  const std::vector<Index> order = order_in_panels(hidden, cell.gates);
  sublayer.input.lay_out(weights.input, order, places[0]);
  sublayer.recurrent.lay_out(weights.recurrent, order, places[1]);
  if (projects) sublayer.projection.lay_out(weights.projection, order_in_panels(output, 1), places[2]);

  const auto add = [&](const Tensor& vector, int part, int preactivation) {
    if (!vector) return;
    float* const sum = sublayer.bias + preactivation * round_up(hidden, kLine);
    for (Index unit = 0; unit < hidden; ++unit) sum[unit] += vector.at<float>(0, 0)[part * hidden + unit];
  };
  for (int gate = 0; gate < cell.gates; ++gate) {
    add(weights.biases.input, gate, gate);
    add(weights.biases.recurrent, gate, cell.preactivation_of_recurrent(gate));
  }
  for (int which = 0; which < cell.unit_parameters; ++which) {
    add(weights.biases.unit_parameters, which, cell.sums() + which);
  }
}

}  // namespace elman::cpu
