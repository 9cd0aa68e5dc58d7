#include "engine/staging.h"

#include <utility>

#include "core/arena.h"
#include "engine/group_staging.h"

namespace elman {
namespace {

/// The strictest alignment on which reading a tensor in place depends.
constexpr std::uintptr_t kRowAlignment = 32;

StagedWeights carve(const LayerPlan& plan, DType type, Arena& arena) {
  const LayerShape& shape = plan.shape;
  const auto matrix = [&](Index rows, Index width) {
    return plan.reads_callers_matrices ? Tensor{} : arena.tensor(type, 1, rows, width);
  };
  const Index gate_rows = gate_count(shape.cell) * shape.hidden;
  return {.input = shape.takes_gates ? Tensor{} : matrix(gate_rows, shape.input),
          .recurrent = matrix(gate_rows, shape.depth()),
          .projection = shape.projected ? matrix(shape.output, shape.hidden) : Tensor{},
          .bias = arena.tensor(DType::f32, 1, description_of(shape.cell).preactivations(), shape.hidden)};
}

/// These call `visit(caller's, staged)` on views in which padding comes only at the end of each axis.
template <class Visit>
void pair_input_matrices(const StackDescription& description, int layer, const Tensor& callers, const Tensor& staged,
                         Visit visit) {
  const int gates = gate_count(description.cell), sources = layer == 0 ? 1 : description.directions();
  const auto from_source = [&](const Tensor& matrix, int source) {
    return matrix.column_range(source * matrix.width / sources, matrix.width / sources).grouped(gates);
  };
  for (int source = 0; source < sources; ++source) visit(from_source(callers, source), from_source(staged, source));
}

template <class Visit>
void pair_matrices(const StackDescription& description, int layer, const SublayerWeights& callers,
                   const StagedWeights& staged, Visit visit) {
  const int gates = gate_count(description.cell);
  pair_input_matrices(description, layer, callers.weight_ih, staged.input, visit);
  visit(callers.weight_hh.grouped(gates), staged.recurrent.grouped(gates));
  if (description.projection > 0) visit(callers.weight_hr, staged.projection);
}

/// Some gates, or unit parameters, of one of the caller's vectors: a row for each. Those of an absent one are absent.
Tensor rows_of(const Tensor& vector, const StackDescription& description, int first, int count) {
  const Index hidden = description.hidden;
  return Tensor::matrix(vector.data, vector.type, first + count, hidden).row_range(first, count);
}

/// Calls `visit(some rows of the caller's vectors, the first pre-activation that they belong to)` for all that exist.
template <class Visit>
void pair_bias_gradients(const StackDescription& description, const SublayerWeights& callers, Visit visit) {
  for (const auto& [vector, run] : vector_runs(description_of(description.cell), callers)) {
    if (vector && run.gates > 0)
      visit(rows_of(vector, description, run.first_gate, run.gates), run.first_preactivation);
  }
}

}  // namespace

Index staged_bytes(const LayerPlan& plan, DType type) {
  Arena counter;
  carve(plan, type, counter);
  return counter.bytes();
}

StagedWeights carve_weights(const LayerPlan& plan, DType type, void* memory) {
  Arena arena(memory);
  return carve(plan, type, arena);
}

JointColumns::JointColumns(const LayerShape& shape, bool has_biases)
    : shape_(shape), ones_(has_biases ? 16 / size_of(storage_type(shape.precision)) : 0) {}

Tensor JointColumns::sums(void* memory) const {
  return Tensor::matrix(memory, DType::f32, description_of(shape_.cell).preactivations() * shape_.hidden,
                        shape_.input + shape_.output + ones_);
}

std::array<Tensor, 2> JointColumns::needed(const Tensor& rows, const SublayerWeights& wanted) const {
  const Index of_input = wanted.weight_ih ? shape_.input : 0, of_ones = has_vectors(wanted) ? ones_ : 0;
  if (wanted.weight_hh) return {rows.column_range(shape_.input - of_input, of_input + shape_.output + of_ones), {}};
  return {rows.column_range(0, of_input), ones(rows).column_range(0, of_ones)};
}

std::array<std::pair<Tensor, GateRun>, 4> vector_runs(const CellDescription& cell, const SublayerWeights& weights) {
  const auto [first, second] = cell.recurrent_runs();
  return {{{weights.bias_ih, {0, 0, cell.gates}},
           {weights.bias_hh, first},
           {weights.bias_hh, second},
           {weights.unit_parameters, {0, cell.sums(), cell.unit_parameters}}}};
}

bool lies_in_pairs(const Tensor& callers, Index width, DType storage) {
  return !callers || ((callers.type == DType::f32 || callers.type == storage) && callers.width == width &&
                      callers.row_stride % 2 == 0 && (callers.steps == 1 || callers.step_stride % 2 == 0) &&
                      reinterpret_cast<std::uintptr_t>(callers.data) % (2 * size_of(callers.type)) == 0);
}

bool lies_as(const Tensor& callers, Index width) {
  return callers && callers.width == width && callers.row_stride == width &&
         (callers.steps == 1 || callers.step_stride == callers.rows * width) &&
         reinterpret_cast<std::uintptr_t>(callers.data) % kRowAlignment == 0;
}

bool are_laid_out_alike(SublayerWeights a, const SublayerWeights& b) {
  const auto offset = [](const Tensor& view) { return reinterpret_cast<std::uintptr_t>(view.data) % kRowAlignment; };
  for (const auto member :
       {&SublayerWeights::weight_ih, &SublayerWeights::weight_hh, &SublayerWeights::bias_ih, &SublayerWeights::bias_hh,
        &SublayerWeights::weight_hr, &SublayerWeights::unit_parameters}) {
    if (offset(a.*member) == offset(b.*member)) (a.*member).data = (b.*member).data;
  }
  return a == b;
}

StagedWeights in_place_where_possible(const LayerShape& shape, StagedWeights staged, const SublayerWeights& callers,
                                      DType type, DType other_type) {
  if (shape.groups > 1) return staged;
  for (const auto& [matrix, own] : {std::pair{&staged.input, callers.weight_ih},
                                    {&staged.recurrent, callers.weight_hh},
                                    {&staged.projection, callers.weight_hr}}) {
    const bool fits =
        (own.type == type || own.type == other_type) && own.rows == matrix->rows && lies_as(own, matrix->width);
    if (fits || !*matrix) *matrix = own;
  }
  return staged;
}

void stage_matrices(const StackDescription& description, const LayerShape& shape, int layer,
                    const SublayerWeights& from, const StagedWeights& to, std::vector<CopyOp>& copies) {
  if (shape.groups > 1) return GroupStaging(description, shape, copies).stage_matrices(layer, from, to);
  pair_matrices(description, layer, from, to, [&](const Tensor& callers, const Tensor& staged) {
    if (callers.data == staged.data) return;
    const bool round = description.precision == Precision::tf32;
    copies.push_back({.from = callers, .to = staged.row_range(0, callers.rows), .round_to_tf32 = round});
    if (staged.rows == callers.rows) return;
    // Rows of zeros would turn an infinite input into NaN, which the next product would spread over the real units.
    // Copies of the first row give NaN only where that unit does. Nothing reads them but columns of zeros.
    const Tensor padding = staged.row_range(callers.rows, staged.rows - callers.rows);
    Tensor first_row = callers.row_range(0, padding.rows);
    first_row.row_stride = 0;
    copies.push_back({.from = first_row, .to = padding, .round_to_tf32 = round});
  });
}

void stage_biases(const StackDescription& description, const LayerShape& shape, const SublayerWeights& from,
                  const StagedWeights& to, std::vector<CopyOp>& copies) {
  if (shape.groups > 1) return GroupStaging(description, shape, copies).stage_biases(from, to);
  const CellDescription& cell = description_of(description.cell);
  const int joined = cell.joined_gates(), split = cell.split_gates;
  const auto stage = [&](int first, int count, const Tensor& rows, const Tensor& addend = {}) {
    if (count > 0) copies.push_back({.from = rows, .to = to.bias.row_range(first, count), .addend = addend});
  };
  stage(0, cell.gates, rows_of(from.bias_ih, description, 0, cell.gates),
        rows_of(from.bias_hh, description, 0, joined));
  stage(cell.gates, split, rows_of(from.bias_hh, description, joined, split));
  stage(cell.sums(), cell.unit_parameters, rows_of(from.unit_parameters, description, 0, cell.unit_parameters));
}

void unstage_gradients(const StackDescription& description, const LayerShape& shape, int layer,
                       const StagedWeights& from, const SublayerWeights& to, std::vector<CopyOp>& copies) {
  if (shape.groups > 1) return GroupStaging(description, shape, copies).unstage_gradients(layer, from, to);
  pair_matrices(description, layer, to, from, [&](const Tensor& callers, const Tensor& staged) {
    if (callers.data != staged.data) copies.push_back({.from = staged, .to = callers});
  });
  pair_bias_gradients(description, to, [&](const Tensor& callers, int first) {
    copies.push_back({.from = from.bias.row_range(first, callers.rows), .to = callers});
  });
}

void unstage_joint_gradients(const StackDescription& description, int layer, const JointColumns& columns,
                             const Tensor& sums, const SublayerWeights& to, std::vector<CopyOp>& copies) {
  const CellDescription& cell = description_of(description.cell);
  const Tensor by_gate = sums.grouped(cell.preactivations());
  const auto copy = [&](const Tensor& callers, const Tensor& summed) {
    copies.push_back({.from = summed, .to = callers});
  };
  pair_input_matrices(description, layer, to.weight_ih, columns.input(sums).row_range(0, cell.gates * by_gate.rows),
                      copy);
  for (const GateRun& run : cell.recurrent_runs()) {
    copy(to.weight_hh.grouped(cell.gates).step_range(run.first_gate, run.gates),
         columns.fed(by_gate).step_range(run.first_preactivation, run.gates));
  }
  if (columns.ones(sums).width == 0) return;
  pair_bias_gradients(description, to, [&](const Tensor& callers, int first) {
    // A bias's gradient is a column of the sums, so the caller's rows are taken as columns too.
    copy({callers.data, callers.type, callers.rows, callers.width, 1, callers.row_stride, 1},
         columns.ones(by_gate).step_range(first, callers.rows).column_range(0, 1));
  });
}

}  // namespace elman
