#pragma once

// All that the rest of elman sees of CUDA. A build without it links absent.cpp instead.

#include <memory>

#include "core/backend.h"

namespace elman {

/// Throws an `unsupported` Error that says what is missing: CUDA in this build, a driver, that GPU, or code for it.
std::unique_ptr<Backend> open_cuda_backend(int ordinal);

}  // namespace elman
