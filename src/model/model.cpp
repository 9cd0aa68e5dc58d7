#include "model/model.h"

#include "elman/error.h"

namespace elman {

Model::Model(Backend& backend, const ModelDescription& description, const Weights& weights)
    : backend_(backend),
      description_(description),
      stream_(backend.create_stream(Priority::normal)),
      parameters_(backend, description, *stream_) {
  set_weights(weights);
}

Model::~Model() { wait_quietly(); }

void Model::wait_quietly() const noexcept {
  try {
    stream_->synchronize();
  } catch (const Error&) {
    return;
  }
}

}  // namespace elman
