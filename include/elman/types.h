#pragma once

namespace elman {

/// The first four follow PyTorch and cuDNN: gate order (i, f, g, o) and (r, z, n), reset after the product, two biases.
/// elman.h has the others' equations.
enum class Cell { tanh, relu, lstm, gru, leaky, slstm };

/// The type that matrix products read. Sums, the LSTM cell state, master weights and their gradients are always fp32.
enum class Precision { fp32, tf32, bf16, fp16 };

}  // namespace elman
