# The cells. Each has a file of its name in this folder, which defines a type of its name in CamelCase. A cell's place
# here is its value in `Cell`, which programs have compiled in, so a new one goes after the last that users
# name. The forms of other cells follow those. See docs/adding-a-cell.md.
set(ELMAN_CELLS
  tanh
  relu
  lstm
  gru
  leaky
  slstm
  clipped_lstm
  norm_lstm
  norm_gru
)
