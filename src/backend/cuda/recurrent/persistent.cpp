#include "backend/cuda/launch.h"
#include "backend/cuda/recurrent/launchers.h"

namespace elman::cuda {
namespace {

kernels::Floats floats_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data), tensor.row_stride, tensor.type == DType::f32};
}

/// Has the kernel read and write the state where the engine keeps it.
kernels::PersistentArguments with_own_state(const kernels::LayerArguments& layer) {
  kernels::PersistentArguments arguments{.layer = layer};
  for (int which = 0; which < kMostStates; ++which) {
    arguments.initial[which] = arguments.final[which] =
        floats_of(Tensor::matrix(layer.state.of[which], DType::f32, layer.timeline.rows, layer.hidden));
  }
  return arguments;
}

kernels::Biases biases_of(const LayerPlan& plan, const LayerForwardOp& op) {
  const CellDescription& cell = description_of(plan.shape.cell);
  const auto from = [&](const Tensor& vector, int part) {
    return floats_of(vector.column_range(part * plan.shape.hidden, 0));
  };
  if (const auto& given = op.biases) {
    return {floats_of(given->input), floats_of(given->recurrent), from(given->recurrent, cell.joined_gates()),
            floats_of(given->unit_parameters)};
  }
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is only read.
  const Tensor staged = Tensor::vector(const_cast<float*>(op.weights.bias), DType::f32, 0);
  return {floats_of(staged), {}, from(staged, cell.gates), from(staged, cell.sums())};
}

kernels::CopiedBytes copied_bytes(const Tensor& from, const Tensor& to) {
  return {static_cast<const std::byte*>(from.data), static_cast<std::byte*>(to.data),
          static_cast<int>(to.size() * size_of(to.type) / 16)};
}

/// Fewer rows than planned are spread over all the teams. But the later chunks of a large ragged batch keep whole
/// products, which leaves the other SMs to the products of the chunks before.
int tile_rows_for(const LayerPlan& plan, const PersistentGeometry& geometry, const Timeline& timeline) {
  const bool fills_products = timeline.lengths && timeline.rows < plan.shape.rows && geometry.tile_rows >= kProductRows;
  const Index spread = round_up(ceil_div(timeline.rows, geometry.teams), fills_products ? kProductRows : 1);
  return static_cast<int>(lesser<Index>(geometry.tile_rows, spread));
}

void launch_pass(const LayerPlan& plan, Pass pass, kernels::PersistentArguments arguments, void* scratch,
                 CudaStream& stream) {
  const kernels::LayerArguments& layer = arguments.layer;
  const auto& geometry = std::any_cast<const PersistentGeometry&>(plan.geometry);
  const BlockLayout& block = geometry.layout(pass);
  const bool forward = pass == Pass::forward;
  const Index rows = layer.timeline.rows;
  const int tile_rows = tile_rows_for(plan, geometry, layer.timeline);
  const Index tiles = ceil_div(rows, tile_rows);
  arguments.block = block;
  arguments.team_blocks = geometry.team_blocks;
  arguments.block_bands = geometry.block_bands;
  arguments.tile_rows = tile_rows;
  arguments.team_units = geometry.team_units;
  arguments.direction = layer.timeline.reverse == forward ? -1 : 1;
  arguments.iteration_rows = arguments.direction * static_cast<int>(rows);
  LaunchShape shape{.blocks_x = tiles * geometry.team_blocks,
                    .blocks_y = plan.shape.hidden / geometry.team_units,
                    .threads = 32 * block.warps,
                    .shared_bytes = block.shared_bytes};
  if (arguments.partial_sums && tiles < plan.partial_sum_rows) {
    const Index width = description_of(plan.shape.cell).gradients() * plan.shape.hidden;
    stream.fill_bytes(arguments.partial_sums + tiles * width, 0,
                      (plan.partial_sum_rows - tiles) * width * size_of(DType::f32));
  }
  if (family_of(plan.kernel) == Kernel::cluster) {
    shape.cluster_blocks = greater(geometry.team_blocks, kSmallestCluster);
    shape.blocks_x = round_up(shape.blocks_x, shape.cluster_blocks);
  } else if (family_of(plan.kernel) == Kernel::grid) {
    shape.blocks_x = geometry.team_blocks;
    arguments.bundle_rows = static_cast<int>(lesser(tiles, geometry.teams));
    shape.blocks_y *= arguments.bundle_rows;
    shape.cooperative = true;
    arguments.copies = geometry.copies;
    arguments.counters = static_cast<std::byte*>(scratch);
    arguments.exchange = arguments.counters + shape.blocks_y * kCounterBytes;
    constexpr std::uint8_t kUnwrittenByte = 0xff;
    stream.fill_bytes(scratch, kUnwrittenByte,
                      shape.blocks_y * (kCounterBytes + geometry.copies * kGridBuffers * block.operand_bytes));
  }
  const Instance instance{plan.shape.cell, plan.shape.precision, pass, geometry.variant, plan.fuses_input, plan.kernel};
  launch(persistent_kernel(instance), shape, arguments, stream);
}

}  // namespace

void run_persistent(const LayerPlan& plan, const LayerForwardOp& op, const kernels::LayerArguments& layer,
                    CudaStream& stream) {
  kernels::PersistentArguments arguments = with_own_state(layer);
  for (int which = 0; op.callers_states && which < kMostStates; ++which) {
    arguments.initial[which] = floats_of(op.callers_states->initial.at(which));
    arguments.final[which] = floats_of(op.callers_states->final.at(which));
  }
  arguments.biases = biases_of(plan, op);
  arguments.copied[0] = copied_bytes(op.weights.input, op.weight_copies.input);
  arguments.copied[1] = copied_bytes(op.weights.recurrent, op.weight_copies.recurrent);
  arguments.writes_tape = op.tape.saved != nullptr || op.tape.fed;
  arguments.matrix = static_cast<const std::byte*>(plan.packs_forward ? op.weights.packed : op.weights.recurrent.data);
  arguments.input_matrix = static_cast<const std::byte*>(plan.fuses_input ? op.weights.input.data : nullptr);
  launch_pass(plan, Pass::forward, arguments, op.scratch, stream);
}

void run_persistent(const LayerPlan& plan, const LayerBackwardOp& op, const kernels::LayerArguments& layer,
                    CudaStream& stream) {
  kernels::PersistentArguments arguments = with_own_state(layer);
  arguments.writes_tape = static_cast<bool>(op.fed);
  arguments.partial_sums = op.partial_sums;
  arguments.matrix = static_cast<const std::byte*>(op.weights.packed);
  launch_pass(plan, Pass::backward, arguments, op.scratch, stream);
}

}  // namespace elman::cuda
