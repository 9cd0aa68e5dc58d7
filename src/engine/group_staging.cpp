#include "engine/group_staging.h"

namespace elman {
namespace {

std::int32_t narrow(Index size) { return static_cast<std::int32_t>(size); }

}  // namespace

CopyOp in_groups(const StackDescription& description, const LayerShape& shape, CopyOp op) {
  if (shape.groups == 1 || (shape.group_padding == 0 && op.dropout.probability == 0)) return op;
  const auto split = [&](Tensor& view, std::int32_t& count, std::int32_t& pitch) {
    count = narrow(view.width == shape.hidden ? shape.groups : description.groups);
    view.width /= count;
    pitch = narrow(view.width);
  };
  split(op.from, op.groups.from_count, op.groups.from_pitch);
  split(op.to, op.groups.count, op.groups.to_pitch);
  return op;
}

std::vector<CopyOp> gate_copies(const StackDescription& description, const LayerShape& shape, const Tensor& given,
                                const Tensor& padded, CopySide callers) {
  const Index gates = gate_count(shape.cell), units = description.group_units();
  const std::int32_t groups = narrow(description.groups), pitch = narrow(gates * units);
  const std::int32_t padded_groups = narrow(shape.groups), padded_pitch = narrow(shape.group_units());
  std::vector<CopyOp> copies;
  for (Index gate = 0; gate < gates; ++gate) {
    const Tensor own = given.column_range(gate * units, units);
    const Tensor staged = padded.column_range(gate * shape.hidden, padded_pitch);
    copies.push_back(callers == CopySide::from
                         ? CopyOp{.from = own, .to = staged, .groups = {padded_groups, groups, pitch, padded_pitch}}
                         : CopyOp{.from = staged, .to = own, .groups = {groups, groups, padded_pitch, pitch}});
  }
  return copies;
}

template <class Visit>
void GroupStaging::pair_matrices(int layer, const SublayerWeights& callers, const StagedWeights& staged,
                                 Visit visit) const {
  const auto pair = [&](const Tensor& own, const Tensor& padded, Reads reads) {
    const Index units = description_.group_units();
    for (int gate = 0; own && gate < cell_.gates; ++gate) {
      visit(own.grouped(description_.groups).row_range(gate * units, units),
            padded.row_range(gate * shape_.hidden, shape_.hidden).grouped(shape_.groups), reads);
    }
  };
  const int sources = layer == 0 ? 1 : description_.directions();
  for (int source = 0; source < sources; ++source) {
    const auto from_source = [&](const Tensor& matrix) {
      return matrix.column_range(source * matrix.width / sources, matrix.width / sources);
    };
    pair(from_source(callers.weight_ih), from_source(staged.input), layer > 0 ? Reads::all_groups : Reads::x);
  }
  pair(callers.weight_hh, staged.recurrent, Reads::own_h);
}

void GroupStaging::stage_matrices(int layer, const SublayerWeights& from, const StagedWeights& to) const {
  pair_matrices(layer, from, to, [&](const Tensor& callers, const Tensor& staged, Reads reads) {
    const auto stage = [&](const Tensor& rows, const Tensor& place) {
      const CopyOp op{.from = rows, .to = place, .round_to_tf32 = description_.precision == Precision::tf32};
      if (place.size() > 0) copies_.push_back(reads == Reads::all_groups ? in_groups(description_, shape_, op) : op);
    };
    // As without groups, padding repeats a real row, so that it is infinite only where a real unit is.
    const auto repeat = [&](Index step_stride, const Tensor& padding) {
      stage({callers.data, callers.type, padding.steps, padding.rows, callers.width, step_stride, 0}, padding);
    };
    const Tensor real = staged.step_range(0, callers.steps);
    stage(callers, real.row_range(0, callers.rows));
    repeat(callers.step_stride, real.row_range(callers.rows, staged.rows - callers.rows));
    // A whole group of padding would feed on itself through W, and could grow without bound.
    const Tensor spare = staged.step_range(callers.steps, staged.steps - callers.steps);
    reads == Reads::own_h ? stage({}, spare) : repeat(0, spare);
  });
}

Tensor GroupStaging::parts_of(const Tensor& vector, int first, int count) const {
  const Index groups = description_.groups, units = description_.group_units();
  return Tensor{vector.data, vector.type, first + count, groups, units, units, vector.width / groups}.step_range(first,
                                                                                                                 count);
}

Tensor GroupStaging::parts_of(const StagedWeights& staged, int first, int count) const {
  return Tensor::dense(staged.bias.data, DType::f32, first + count, shape_.groups, shape_.group_units())
      .step_range(first, count);
}

void GroupStaging::stage_biases(const SublayerWeights& from, const StagedWeights& to) const {
  const int joined = cell_.joined_gates();
  const auto stage = [&](int first, int count, const Tensor& parts, const Tensor& addend = {}) {
    if (count > 0) copies_.push_back({.from = parts, .to = parts_of(to, first, count), .addend = addend});
  };
  stage(0, cell_.gates, parts_of(from.bias_ih, 0, cell_.gates), parts_of(from.bias_hh, 0, joined));
  stage(cell_.gates, cell_.split_gates, parts_of(from.bias_hh, joined, cell_.split_gates));
  stage(cell_.sums(), cell_.unit_parameters, parts_of(from.unit_parameters, 0, cell_.unit_parameters));
}

void GroupStaging::unstage_gradients(int layer, const StagedWeights& from, const SublayerWeights& to) const {
  pair_matrices(layer, to, from, [&](const Tensor& callers, const Tensor& staged, Reads reads) {
    const CopyOp op{.from = staged, .to = callers};
    copies_.push_back(reads == Reads::all_groups ? in_groups(description_, shape_, op) : op);
  });
  for (const auto& [vector, run] : vector_runs(cell_, to)) {
    if (!vector || run.gates == 0) continue;
    copies_.push_back({.from = parts_of(from, run.first_preactivation, run.gates),
                       .to = parts_of(vector, run.first_gate, run.gates)});
  }
}

}  // namespace elman
