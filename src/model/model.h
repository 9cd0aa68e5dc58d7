#pragma once

#include <memory>

#include "model/parameters.h"

namespace elman {

/// A description and its parameters on a device, with the stream that orders all work on them. Whatever trains, scores
/// or decodes with it sees the others' updates, and must not outlive it.
class Model : public Resource {
 public:
  Model(Backend& backend, const ModelDescription& description, const Weights& weights);
  ~Model() override;

  Backend& backend() const { return backend_; }
  Stream& stream() const { return *stream_; }
  const ModelDescription& description() const { return description_; }
  const Parameters& parameters() const { return parameters_; }

  /// Both wait for the work that has been queued.
  Weights weights() const { return parameters_.download(*stream_); }
  void set_weights(const Weights& weights) { parameters_.upload(weights, *stream_); }

  /// For destructors, whose memory must outlive the queued work. A device that has failed runs none, so its error is
  /// dropped.
  void wait_quietly() const noexcept;

 private:
  Backend& backend_;
  ModelDescription description_;
  std::unique_ptr<Stream> stream_;
  Parameters parameters_;
};

}  // namespace elman
