#pragma once

#include "recurrent/cell.cuh"
#include "recurrent/saved_geometry.h"

namespace elman::kernels {

/// kCount saved values from kFirst on, with room for kRoom of each unit. They lie unit after unit, and are cut into
/// pieces of up to 16 bytes.
template <class Cell, class Format, int kUnits, int kFirst, int kCount, int kRoom = kCount>
struct SavedGroup {
  static constexpr int kBytes = kUnits * kRoom * kElementBytes<Format>;
  static constexpr int kPieceBytes = kRoom > 0 ? lesser(kBytes, 16) : 4, kPieces = kBytes / kPieceBytes;
  static constexpr int kPieceValues = kPieceBytes / kElementBytes<Format>;
  /// What each unit adds to the length of one piece's plane.
  static constexpr int kUnitBytes = kPieceBytes / kUnits;

  Packed<Format, kPieceValues> pieces[greater(kPieces, 1)];

  ELMAN_DEVICE void set(const typename Cell::Saved (&values)[kUnits]) {
    if constexpr (kRoom > 0) {
      ELMAN_UNROLL
      for (int piece = 0; piece < kPieces; ++piece) {
        float flat[kPieceValues];
        ELMAN_UNROLL
        for (int i = 0; i < kPieceValues; ++i) {
          const int unit = (piece * kPieceValues + i) / kRoom, value = (piece * kPieceValues + i) % kRoom;
          flat[i] = value < kCount ? values[unit][kFirst + value] : 0;
        }
        pieces[piece] = pack<Format>(flat);
      }
    }
  }

  ELMAN_DEVICE void get(int unit, typename Cell::Known& known) const {
    ELMAN_UNROLL
    for (int value = 0; value < kCount; ++value) {
      float flat[kPieceValues];
      unpack<Format>(pieces[(unit * kRoom + value) / kPieceValues], flat);
      known[kFirst + value] = flat[(unit * kRoom + value) % kPieceValues];
    }
  }
};

/// What forward saves for backward, for one item: kUnits neighbouring units of one row and step.
///
/// A row in memory has one plane for each piece, with all items' pieces side by side, so that a warp's accesses are
/// always contiguous. Both passes must therefore use the same kUnits.
///
///     an LSTM's row in bf16, kUnits = 2:   | ifgo ifgo | ifgo ifgo | ... | c c | c c | ... |
///                                             item 0      item 1          item 0 item 1
template <class Cell, class Format, int kUnits>
struct SavedValues {
  static constexpr int kNarrow = saved_narrow(Cell::kDescription, Format::kPrecision),
                       kInFours = saved_in_fours(kNarrow);
  static constexpr int kFirstStretched = Cell::kDescription.saved;
  using Fours = SavedGroup<Cell, Format, kUnits, 0, lesser(kNarrow, kInFours), kInFours>;
  using Rest = SavedGroup<Cell, Format, kUnits, kInFours, saved_left_over(kNarrow)>;
  using Wide = SavedGroup<Cell, Fp32, kUnits, kNarrow, Cell::kSaved - kNarrow>;
  static constexpr int kBytes = Fours::kBytes + Rest::kBytes + Wide::kBytes;
  static constexpr int kFirstUnitBytes = kInFours > 0  ? Fours::kUnitBytes
                                         : kNarrow > 0 ? Rest::kUnitBytes
                                                       : Wide::kUnitBytes;

  Fours fours;
  Rest rest;
  Wide wide;

  /// Where an item's first piece is in its row.
  static ELMAN_DEVICE int first_offset(int unit) { return unit * kFirstUnitBytes; }

  /// Calls `visit(piece, its offset in the row from the item's first)`.
  template <class Self, class Visit>
  static ELMAN_DEVICE void each_piece(Self& saved, int hidden, int unit, Visit visit) {
    int plane = 0;
    const auto visit_group = [&](auto& group) {
      ELMAN_UNROLL
      for (int piece = 0; piece < group.kPieces; ++piece, plane += group.kUnitBytes) {
        visit(group.pieces[piece], plane * hidden + (group.kUnitBytes - kFirstUnitBytes) * unit);
      }
    };
    visit_group(saved.fours);
    visit_group(saved.rest);
    visit_group(saved.wide);
  }

  /// From a piece to the same one of the item that is so many units further on.
  template <class Piece>
  static ELMAN_DEVICE int distance(const Piece& /*piece*/, int units) {
    return units * static_cast<int>(sizeof(Piece) / kUnits);
  }

  ELMAN_DEVICE void set(typename Cell::Saved (&values)[kUnits]) {
    ELMAN_UNROLL
    for (auto& of_unit : values) {
      ELMAN_UNROLL
      for (int i = kFirstStretched; i < kNarrow; ++i) of_unit[i] = stretch(of_unit[i]);
    }
    fours.set(values);
    rest.set(values);
    wide.set(values);
  }

  /// Gives a unit's slopes and, if the cell can recall it, the h that the step made. `parameter(i)` gives the unit's
  /// i-th unit parameter.
  template <class Parameter>
  ELMAN_DEVICE typename Cell::Slopes slopes(int unit, Parameter parameter, float& h) const {
    typename Cell::Known known = {};
    fours.get(unit, known);
    rest.get(unit, known);
    wide.get(unit, known);
    ELMAN_UNROLL
    for (int i = kFirstStretched; i < kNarrow; ++i) known[i] = unstretch(known[i]);
    ELMAN_UNROLL
    for (int i = 0; i < Cell::kUnitParameters; ++i) known[Cell::kSaved + i] = parameter(i);
    const typename Cell::Slopes found = Cell::slopes(known);
    if constexpr (Cell::kRecallsH) h = Cell::Arithmetic::recall_h(found);
    return found;
  }
};

}  // namespace elman::kernels
