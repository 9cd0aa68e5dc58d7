#include "backend/planner/candidate.h"

#include "core/gpu_kernels.h"
#include "recurrent/saved_geometry.h"

namespace elman {
namespace {

/// The share of a GPU's peak rates that is reached in a large product, and in moving a layer's sequences.
constexpr double kLibraryEfficiency = 0.65, kMemoryEfficiency = 0.7;

Index saved_row_bytes(const LayerShape& shape) {
  return shape.hidden * saved_unit_bytes(description_of(shape.cell), shape.precision);
}

bool recalls_fed(const LayerShape& shape) { return description_of(shape.cell).recalls_h && !shape.projected; }

}  // namespace

Candidate candidate_of(const GpuModel& gpu, const LayerShape& shape, Kernel kernel, const Inquiry& inquiry) {
  // A kernel that runs many steps numbers their rows in 32 bits, and looks a few steps past them.
  constexpr Index kMostPositions = Index{1} << 28;
  const Kernel family = family_of(kernel);
  if (kernel == Kernel::plain_step) return plain_step_candidate(gpu, shape, inquiry);
  if (!description_of(shape.cell).has(kernel)) return {.refusal = "the cell does not have it"};
  if (!is_built(shape.cell, family)) return {.refusal = "ELMAN_KERNELS left it out of this build"};
  if (gpu.arch < 80) return {.refusal = "it needs sm_80 or later"};
  if (shape.precision == Precision::fp32) return {.refusal = "tensor cores have no exact fp32"};
  if (shape.projected) return {.refusal = "it does not project"};
  if (shape.groups > 1 && (!is_persistent(kernel) || is_candidate(kernel))) return {.refusal = "it has no groups"};
  if (family == Kernel::fused_step && shape.takes_gates) return {.refusal = "it takes no gate inputs"};
  if (kernel == Kernel::fused_step) return fused_step_candidate(gpu, shape, inquiry);
  if (family == Kernel::fused_step && !gpu.has_warpgroups) return {.refusal = "it needs sm_90a"};
  if (kernel == Kernel::multicast) return multicast_candidate(gpu, shape, inquiry);
  if (family == Kernel::cluster && gpu.arch < 90) return {.refusal = "clusters need sm_90 or later"};
  if (multiplies_halves(kernel) && shape.precision != Precision::tf32) return {.refusal = "it is for tf32"};
  if (shape.steps * shape.rows > kMostPositions) return {.refusal = "a chunk has too many steps and rows"};
  return kernel == Kernel::resident ? resident_candidate(gpu, shape, inquiry)
                                    : persistent_candidate(gpu, shape, kernel, inquiry);
}

double cell_cycles(const FusedStepPrices& price, const LayerShape& shape, Pass pass) {
  if (gate_count(shape.cell) == 1) return price.plain_cell;
  return pass == Pass::forward ? price.gated_forward : price.gated_backward;
}

double transfer_microseconds(const GpuModel& gpu, Index bytes) {
  return real(bytes) / (1e3 * kMemoryEfficiency * gpu.memory_bytes_per_ns);
}

double library_microseconds(const GpuModel& gpu, Precision precision, Index multiplications) {
  const double rate = kLibraryEfficiency * gpu.multiprocessors * flops_per_sm_cycle(gpu, precision, Instruction::best);
  return microseconds_of(gpu, 2 * real(multiplications) / rate);
}

double flops_per_sm_cycle(const GpuModel& gpu, Precision precision, Instruction instruction) {
  if (precision == Precision::fp32) return gpu.card_arch <= 80 ? 128 : 256;
  // Outside the data-centre chips, sums in fp32 halve the tensor cores' rate.
  const bool data_centre = gpu.card_arch == 80 || (gpu.card_arch >= 90 && gpu.shared_bytes > (Index{128} << 10));
  const double flops = !data_centre ? 512 : gpu.card_arch == 80 ? 2048 : instruction == Instruction::best ? 4096 : 2680;
  return precision == Precision::tf32 ? flops / 2 : flops;
}

double l2_bytes_per_sm_cycle(const GpuModel& gpu, double busy) {
  const double when_all_busy = gpu.card_arch >= 90 ? 35 : 20;
  return lesser(58.0, when_all_busy * gpu.multiprocessors / busy);
}

double traffic_microseconds(const GpuModel& gpu, const LayerShape& shape, Pass pass) {
  const Index run = shape.hidden * element_bytes(shape);
  const CellDescription& cell = description_of(shape.cell);
  const Index fed = shape.training && recalls_fed(shape) == (pass == Pass::backward) ? run : 0;
  const Index row_bytes = fed + (pass == Pass::backward ? (1 + cell.gradients()) * run + saved_row_bytes(shape)
                                 : shape.training       ? run + saved_row_bytes(shape)
                                                        : run);
  return transfer_microseconds(gpu, shape.rows * row_bytes);
}

double input_term_microseconds(const GpuModel& gpu, const LayerShape& shape) {
  const Index sums = shape.rows * gate_count(shape.cell) * shape.hidden;
  const double one_way = transfer_microseconds(gpu, sums * element_bytes(shape));
  return greater(library_microseconds(gpu, shape.precision, sums * shape.input), one_way) + one_way;
}

bool joining_gradients_pays(const GpuModel& gpu, const LayerShape& shape) {
  // What a launch costs the host to queue, and the columns of one of cuBLAS's tiles.
  constexpr double kQueueMicroseconds = 2.5;
  constexpr Index kTileColumns = 128;
  if (!shape.has_plain_products()) return false;
  const CellDescription& cell = description_of(shape.cell);
  const Index positions = shape.steps * shape.rows, bytes = element_bytes(shape);
  const auto traffic = [&](Index columns) { return transfer_microseconds(gpu, positions * columns * bytes); };
  const auto product = [&](int gates, Index columns) {
    if (gates == 0) return 0.0;
    const Index sums = gates * shape.hidden * round_up(columns, kTileColumns);
    return kQueueMicroseconds + greater(library_microseconds(gpu, shape.precision, positions * sums),
                                        traffic(gates * shape.hidden + columns));
  };
  const double apart = product(cell.gates, shape.input) + product(cell.joined_gates(), shape.output) +
                       product(cell.split_gates, shape.output) + kQueueMicroseconds +
                       traffic(cell.preactivations() * shape.hidden);
  // Joining copies x and `fed` side by side first, and the result to the caller's tensors afterwards.
  const Index columns = shape.input + shape.output + 1, sums = cell.preactivations() * shape.hidden * columns;
  const double joined = traffic(2 * (shape.input + (recalls_fed(shape) ? 0 : shape.output))) +
                        product(cell.preactivations(), columns) + transfer_microseconds(gpu, 8 * sums);
  return shape.joins_gradients.value_or(joined < apart);
}

LayerPlan blank_plan(const LayerShape& shape, Kernel kernel) {
  const Index matrix_bytes = gate_count(shape.cell) * shape.hidden * bundle_depth(shape) * element_bytes(shape);
  return {.shape = shape,
          .kernel = kernel,
          .fuses_input = family_of(kernel) == Kernel::fused_step,
          .backward_reads_y = false,
          .packs_forward = is_persistent(kernel) && shape.depth() < bundle_depth(shape),
          .recalls_fed = recalls_fed(shape),
          .takes_callers_tensors = is_persistent(kernel),
          .packed_bytes = kernel == Kernel::plain_step ? 0 : matrix_bytes,
          .saved_row_bytes = saved_row_bytes(shape),
          .cooperative = family_of(kernel) == Kernel::grid || kernel == Kernel::resident};
}

}  // namespace elman
