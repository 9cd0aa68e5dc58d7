// Plans a layer, packs its weights and shares its time loop out among the threads.

#include <algorithm>
#include <atomic>

#include "backend/cpu/operations.h"
#include "backend/cpu/threads.h"
#include "backend/cpu/time_loop.h"
#include "base/message.h"
#include "core/cell_table.h"

namespace elman::cpu {
namespace {

constexpr Index kFloatBytes = sizeof(float);
/// How many weights a core can expect to keep in its own cache.
constexpr Index kCachedWeights = (Index{1} << 20) / kFloatBytes;

Index gate_width(const LayerShape& shape) { return gate_count(shape.cell) * shape.hidden; }

Index input_weight_count(const LayerShape& shape) { return gate_width(shape) * shape.input; }

Index packed_depth(const LayerShape& shape) { return shape.groups > 1 ? bundle_units(shape) : shape.output; }

Index weight_count(const LayerShape& shape) {
  return gate_width(shape) * packed_depth(shape) + input_weight_count(shape) +
         (shape.projected ? shape.output * shape.hidden : 0);
}

/// Packing a U that is larger than the cache costs as much as multiplying some tens of rows by it. A single step still
/// does, since its caller can keep the packed weights for the next.
bool packing_input_pays(const LayerShape& shape) {
  constexpr Index kFewestRows = 128;
  return input_weight_count(shape) < kCachedWeights || shape.steps * shape.rows >= kFewestRows || shape.steps == 1;
}

/// Packing costs about as much as multiplying eight rows. Without it each sum ends in a fold of a vector's lanes, which
/// costs as much as 64 further terms. A single step also saves packing W again for backward.
bool reading_in_place_pays(const LayerShape& shape) {
  const Index most = shape.steps == 1 ? kMostUnpackedRows : lesser(shape.output / 8, kMostUnpackedRows);
  return shape.offers_callers_matrices && shape.has_plain_products() && shape.steps * shape.rows <= most;
}

/// An estimate of the cycles for a step, on one of so many `slices` of the units: arithmetic or reading the weights,
/// whichever is slower.
Index step_cycles(const LayerShape& shape, Index steps, Index rows, int slices = 1) {
  const Index weights = weight_count(shape) / slices, of_input = input_weight_count(shape) / slices;
  const Index read = weights - of_input + of_input / steps_together(steps, rows);
  return greater(weights * rows / 28, read / (read <= kCachedWeights ? 8 : 3)) + 40 * rows;
}

/// How the threads share an operation. Either way, every sum has the same order and so the same bits.
struct Division {
  int threads = 1;
  bool by_units = false;  ///< They take slices of H and meet at every step. Otherwise each keeps its own rows.
  Index cycles = 0;       ///< For a step.
};

Index bundle_count(const LayerShape& shape) { return shape.hidden / bundle_units(shape); }

/// The most threads that can each keep rows or groups of their own. Every one of them needs scratch.
Index most_row_threads(const LayerShape& shape, int threads) {
  const Index wanted = lesser<Index>(threads, shape.rows * bundle_count(shape)),
              bytes_each = (term_count(shape) + kGuardCount) * kFloatBytes;
  return shape.spare_scratch_bytes ? lesser(wanted, 1 + *shape.spare_scratch_bytes / bytes_each) : wanted;
}

Division divide(const LayerPlan& plan, Index steps, Index rows, int threads) {
  const int worth = threads_worth(threads, steps * step_cycles(plan.shape, steps, rows));
  const int row_threads =
      static_cast<int>(std::clamp<Index>(rows * bundle_count(plan.shape), 1, most_row_threads(plan.shape, worth)));
  if (plan.shape.groups > 1) return {row_threads, false, step_cycles(plan.shape, steps, rows, row_threads)};
  const Division by_rows{row_threads, false, step_cycles(plan.shape, steps, ceil_div(rows, row_threads))};
  // A norm needs all of a row's units.
  if (description_of(plan.shape.cell).normalises) return by_rows;

  constexpr Index kMeetingCycles = 6'000;
  const int unit_threads = static_cast<int>(std::clamp<Index>(plan.shape.hidden / (4 * kLine), 1, worth));
  const Division by_units{unit_threads, true, step_cycles(plan.shape, steps, rows, unit_threads) + kMeetingCycles};
  // Threads that never meet suffer far less on a busy machine, so slices must win clearly.
  return 5 * by_units.cycles < 4 * by_rows.cycles ? by_units : by_rows;
}

/// Into how many sets to cut a layer's bundles. A set goes through all the steps, so its weights should fit the cache.
Index set_count(const LayerShape& shape, int threads) {
  return lesser(round_up(ceil_div(2 * weight_count(shape), kCachedWeights), threads), bundle_count(shape));
}

template <class Op>
void run_layer(TimeLoop<Op> run_time_loop, const LayerPlan& plan, const Op& op, int threads) {
  if (op.timeline.is_skipped()) return;
  const auto work = [&](const Assignment& assignment) { run_time_loop(plan, op, assignment); };
  assign(plan, op.timeline.steps, op.timeline.rows, op.scratch, threads, std::cref(work));
}

void pack_strips(const Tensor& matrix, bool transpose, const PackedMatrix& packed, int threads) {
  if (packed.width == 0) return;
  run_team(threads_worth(threads, packed.depth * packed.width), [&](const Team& team) {
    const Range mine = team.share(packed.width, kLine);
    pack(transpose ? matrix.row_range(mine.begin, mine.size()) : matrix.column_range(mine.begin, mine.size()),
         transpose, {packed.strip(mine.begin), packed.depth, mine.size()});
  });
}

/// W is so many square blocks, one for each gate and group, and each bundle's become a matrix that is a bundle deep.
void pack_groups(const LayerShape& shape, const Tensor& matrix, bool transpose, float* packed, int threads) {
  const Index width = bundle_units(shape), units = shape.group_units();
  parallel_for(threads, matrix.rows / width, width * width, [&](Index bundle) {
    const Tensor rows = matrix.row_range(bundle * width, width);
    float* const first = packed + bundle * width * width;
    if (units == width) return pack(rows, transpose, {first, width, width});
    std::fill_n(first, width * width, 0.0F);
    for (Index row = 0; row < width; ++row) {
      for (Index k = 0; k < units; ++k) {
        const Index column = row - row % units + k;
        first[transpose ? column * width + row : row * width + column] = rows.at<float>(0, row)[k];
      }
    }
  });
}

}  // namespace

TimeLoops time_loops(Cell cell) {
  static constexpr auto kFinders = cell_table([]<class Type, std::size_t kPlace>() { return &time_loops_of<Type>; });
  return kFinders.at(static_cast<std::size_t>(cell))();
}

bool threads_keep_rows(const LayerPlan& plan, Index steps, Index rows, int threads) {
  return plan.shape.groups == 1 && !divide(plan, steps, rows, threads).by_units;
}

void assign(const LayerPlan& plan, Index steps, Index rows, void* scratch, int threads,
            const std::function<void(const Assignment&)>& work) {
  const Division division = divide(plan, steps, rows, threads);
  auto* const terms = static_cast<float*>(scratch);
  std::atomic<Index> taken = 0;
  run_team(division.threads, [&](const Team& team) {
    const int teams = division.by_units ? 1 : team.size;
    const Index sets = set_count(plan.shape, teams);
    const Index blocks = round_up(plan.reads_callers_matrices ? 1 : ceil_div(rows, kBlockRows), ceil_div(teams, sets));
    const auto run_block = [&](Index task, const Team& sharing, int team_number) {
      const Index block = task / sets;
      Assignment assignment{.rows = part_of(rows, block, blocks),
                            .team = sharing,
                            .units = part_of(plan.shape.hidden, task % sets, sets, bundle_units(plan.shape)),
                            .placement = {.step_pitch = rows}};
      if (plan.scratch_bytes > 0) {
        assignment.scratch = terms + teams * term_count(plan.shape) + block * kGuardCount;
        assignment.terms = terms + team_number * term_count(plan.shape);
      }
      work(assignment);
    };
    if (division.by_units) {
      for (Index block = 0; block < blocks; ++block) {
        // Members that have left must not start on the next block.
        const bool together = team.size > 1 && (block == 0 || team.meet_or_break_up());
        if (together || team.member == 0) run_block(block, together ? team : Team{}, 0);
      }
    } else {
      // A thread's first rows are the same in every call, and so still in its cache.
      for (Index task = team.member; task < blocks * sets; task = team.size + taken++)
        run_block(task, Team{}, team.member);
    }
  });
}

PackedWeights::PackedWeights(const LayerPlan& plan, Pass pass, void* memory) {
  if (plan.reads_callers_matrices) return;
  const LayerShape& shape = plan.shape;
  const auto place = [pass](float* data, Index rows, Index columns, Index padding = 0) {
    return pass == Pass::forward ? PackedMatrix{data, columns - padding, rows} : PackedMatrix{data, rows, columns};
  };
  recurrent = shape.groups > 1
                  ? PackedMatrix{static_cast<float*>(memory), packed_depth(shape), gate_width(shape)}
                  : place(static_cast<float*>(memory), gate_width(shape), shape.output, shape.output_padding);
  projection = shape.projected ? place(recurrent.end(), shape.output, shape.hidden) : PackedMatrix{recurrent.end()};
  if (plan.fuses_input && pass == Pass::forward)
    input = place(projection.end(), gate_width(shape), shape.input, shape.input_padding);
}

LayerPlan plan_layer(const LayerShape& shape, int threads) {
  require_fp32(shape.precision);
  if (shape.kernel != Kernel::automatic) {
    fail(Error::Kind::unsupported, message("the {} kernel needs a GPU", name_of(shape.kernel))
                                       .remedy("use {}", Setting{"kernel", {"auto"}})
                                       .remedy("{}", Setting{"device", {"cuda"}}));
  }
  LayerPlan plan{.shape = shape};
  plan.reads_callers_matrices = reading_in_place_pays(shape);
  plan.fuses_input =
      plan.reads_callers_matrices || (shape.may_fuse_input() && shape.fuses_input.value_or(packing_input_pays(shape)));
  if (!plan.reads_callers_matrices) {
    plan.packed_bytes = (weight_count(shape) - (plan.fuses_input ? 0 : input_weight_count(shape))) * kFloatBytes;
  }
  const CellDescription& cell = description_of(shape.cell);
  plan.joins_gradients = shape.has_plain_products() && shape.joins_gradients.value_or(false);
  plan.sums_norm_gradients = cell.normalises;
  plan.backward_reads_y = cell.saves_only_h;
  const Index saved_floats = saved_count(cell) * shape.hidden + round_up(scale_count(cell) * shape.groups, kLine);
  plan.saved_row_bytes = shape.training ? saved_floats * kFloatBytes : 0;
  const Index teams = most_row_threads(shape, threads), blocks = ceil_div(shape.rows, kBlockRows) + teams;
  const Index scratch_floats = teams * term_count(shape) + shape.rows * scratch_count(shape) + blocks * kGuardCount;
  plan.scratch_bytes = shape.training || forward_needs_scratch(plan) ? scratch_floats * kFloatBytes : 0;

  constexpr double kCyclesPerMicrosecond = 3000;
  const Division division = divide(plan, shape.steps, shape.rows, threads);
  plan.multiprocessors = division.threads;
  plan.step_microseconds = static_cast<double>(division.cycles) / kCyclesPerMicrosecond;
  plan.summary = division.threads == 1
                     ? "persistent loop on one thread"
                     : fmt::format("persistent loop on {} threads, each with its own {}", division.threads,
                                   division.by_units  ? "units"
                                   : shape.groups > 1 ? "groups"
                                                      : "rows");
  if (plan.reads_callers_matrices) plan.summary += ", reading the weights in place";
  return plan;
}

void pack_layer(const LayerPlan& plan, Pass pass, const LayerWeights& weights, int threads) {
  const PackedWeights packed(plan, pass, weights.packed);
  if (plan.shape.groups > 1) {
    pack_groups(plan.shape, weights.recurrent, pass == Pass::forward, packed.recurrent.data, threads);
  } else {
    pack_strips(weights.recurrent, pass == Pass::forward, packed.recurrent, threads);
  }
  pack_strips(weights.projection, pass == Pass::forward, packed.projection, threads);
  pack_strips(weights.input, pass == Pass::forward, packed.input, threads);
}

void layer_forward(const LayerPlan& plan, const LayerForwardOp& op, int threads) {
  run_layer(time_loops(plan.shape.cell).forward, plan, op, threads);
}
void layer_backward(const LayerPlan& plan, const LayerBackwardOp& op, int threads) {
  run_layer(time_loops(plan.shape.cell).backward, plan, op, threads);
}

}  // namespace elman::cpu
