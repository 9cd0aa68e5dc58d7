#pragma once

// What the rest of the runtime needs of streams and captures.

#include <cuda_runtime_api.h>

#include "emulator/work_queue.h"

namespace elman::emulator {

int device_of(cudaStream_t stream);
bool is_capturing(cudaStream_t stream);

/// Queues the work, or records it if the stream is in a capture.
cudaError_t enqueue(cudaStream_t stream, Work work);

/// For calls that allocate or wait. If this host thread is capturing, spoils its captures and returns an error.
cudaError_t refuse_during_capture();

}  // namespace elman::emulator
