#include <algorithm>
#include <array>
#include <cstring>

#include "backend/cpu/operations.h"
#include "backend/cpu/row_kernels.h"
#include "backend/cpu/threads.h"
#include "core/device_array.h"

namespace elman::cpu {
namespace {

/// How many of a row's columns an input has.
Index width_at(const Tensor& input, Index step, Index row) {
  return input && step < input.steps && row < input.rows ? input.width : 0;
}

/// Where an element of the copy lies in a view of that side.
void* place_in(const CopyOp& op, CopySide side, const Tensor& view, Index step, Index row, Index column) {
  return address_of(view, step, op.place_of(side, step, row), column);
}

void read(const CopyOp& op, CopySide side, Index step, Index row, Index column, std::span<float> values) {
  const Tensor& input = side == CopySide::from ? op.from : op.addend;
  const Index present = std::clamp<Index>(width_at(input, step, row) - column, 0, std::ssize(values));
  if (present > 0) widen_floats(place_in(op, side, input, step, row, column), input.type, values.first(present));
  std::fill(values.begin() + present, values.end(), 0.0F);
}

void convert_row(const CopyOp& op, Index step, Index row) {
  constexpr Index kPiece = 512;
  alignas(64) std::array<float, kPiece> buffer, addend;
  for (Index column = 0; column < op.to.width; column += kPiece) {
    const Index count = lesser(kPiece, op.to.width - column);
    const std::span<float> values(buffer.data(), count);
    if (op.from) {
      read(op, CopySide::from, step, row, column, values);
    } else {
      std::ranges::fill(values, op.fill);
    }
    if (op.addend) {
      read(op, CopySide::to, step, row, column, {addend.data(), values.size()});
      row_kernels().add(addend.data(), count, values.data());
    }
    if (op.dropout.probability > 0) {
      row_kernels().drop(op.dropout, op.first_step + step, op.first_row + op.callers_row(row), column, count,
                         values.data());
    }
    if (op.round_to_tf32) {
      for (float& value : values) value = rounded_to(Precision::tf32, value);
    }
    narrow_floats(values, op.to.type, place_in(op, CopySide::to, op.to, step, row, column));
  }
}

/// Copies the first `count` elements as they are, and zeroes the rest.
void move_row(const CopyOp& op, Index step, Index row, Index count) {
  const Index element_bytes = size_of(op.to.type);
  auto* to = static_cast<std::byte*>(place_in(op, CopySide::to, op.to, step, row, 0));
  if (count > 0) std::memmove(to, place_in(op, CopySide::from, op.from, step, row, 0), count * element_bytes);
  if (count < op.to.width) std::memset(to + count * element_bytes, 0, (op.to.width - count) * element_bytes);
}

/// A column is a matrix of width one, and so is a row whose elements are taken as rows. One copy then turns them all.
CopyOp without_transposing(const CopyOp& op) {
  const Tensor &from = op.from, &to = op.to;
  return {.from = {from.data, from.type, from.width, from.rows, 1, 1, from.row_stride},
          .to = {to.data, to.type, to.rows, to.width, 1, to.row_stride, 1}};
}

/// The copy of one of `op.groups`.
CopyOp group_of(CopyOp op, Index group) {
  if (group >= op.groups.from_count && op.from) op.fill = 0;
  op.from = group < op.groups.from_count ? op.from.column_range(group * op.groups.from_pitch, op.from.width) : Tensor{};
  op.addend = op.addend.column_range(group * op.groups.to_pitch, op.addend.width);
  op.to = op.to.column_range(group * op.groups.to_pitch, op.to.width);
  op.dropout = of_group(op.dropout, group);
  op.groups = {};
  return op;
}

/// As move_row, for all groups of fp32 views. They may be only a few floats wide, which is not worth a call each.
void move_groups(const CopyOp& op, Index step, Index row, Index count) {
  auto* to = static_cast<float*>(place_in(op, CopySide::to, op.to, step, row, 0));
  const auto* from = count > 0 ? static_cast<float*>(place_in(op, CopySide::from, op.from, step, row, 0)) : nullptr;
  row_kernels().move_groups(op.groups, from, count, to, op.to.width);
}

bool is_verbatim(const CopyOp& op) {
  return op.dropout.probability == 0 && !op.addend && !op.round_to_tf32 &&
         (op.from ? op.from.type == op.to.type : op.fill == 0);
}

bool moves_groups(const CopyOp& op) { return op.groups.count > 1 && op.to.type == DType::f32 && is_verbatim(op); }

void copy_row(const CopyOp& op, Index step, Index row) {
  const bool is_padding = op.lengths && op.first_step + step >= op.lengths[row];
  if (is_padding && !op.writes_padding()) return;
  if (!is_padding && !is_verbatim(op)) return convert_row(op, step, row);
  const Index count = is_padding ? 0 : lesser(width_at(op.from, step, row), op.to.width);
  op.groups.count > 1 ? move_groups(op, step, row, count) : move_row(op, step, row, count);
}

/// The copies have the same steps and rows, and go through them together.
void copy_rows(std::span<const CopyOp> ops, int threads) {
  const CopyOp& first = ops.front();
  const Index steps = first.to.steps, rows = first.to.rows;
  const Index cycles = std::ssize(ops) * first.to.size() * first.groups.count * (first.dropout.probability > 0 ? 4 : 1);
  run_team(threads_worth(threads, cycles), [&](const Team& team) {
    // A long sequence is shared out by rows, as the time loop does it, so that its lines stay with their cores.
    const bool by_rows = steps > rows && rows >= 2 * Index{team.size};
    const Range own_rows = by_rows ? team.share(rows) : Range{0, rows};
    const Range own = by_rows ? Range{0, steps * rows} : team.share(steps * rows);
    for (Index step = own.begin / rows; step * rows < own.end; ++step) {
      const Index end = lesser(own_rows.end, own.end - step * rows);
      for (Index row = greater(own_rows.begin, own.begin - step * rows); row < end; ++row) {
        for (const CopyOp& op : ops) copy_row(op, step, row);
      }
    }
  });
}

}  // namespace

void copy(const CopyOp& op, int threads) {
  if (op.to.size() == 0) return;
  if (op.transposes) return copy(without_transposing(op), threads);
  if (op.groups.count == 1 || moves_groups(op)) return copy_rows({&op, 1}, threads);
  for (Index group = 0; group < op.groups.count; ++group) copy(group_of(op, group), threads);
}

void copy_all(std::span<const CopyOp> ops, int threads) {
  while (!ops.empty()) {
    // Each gate's copy has a part of every group in the same rows. Alone, each would drag all of them through the
    // cache.
    const Tensor& to = ops.front().to;
    const auto is_alike = [&](const CopyOp& op) {
      return moves_groups(op) && op.to.steps == to.steps && op.to.rows == to.rows;
    };
    const std::size_t alike = to.size() > 0 ? std::ranges::find_if_not(ops, is_alike) - ops.begin() : 0;
    alike > 0 ? copy_rows(ops.first(alike), threads) : copy(ops.front(), threads);
    ops = ops.subspan(greater<std::size_t>(alike, 1));
  }
}

}  // namespace elman::cpu
