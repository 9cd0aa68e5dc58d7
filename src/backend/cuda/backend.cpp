#include "backend/cuda/nccl.h"
#include "backend/cuda/open.h"
#include "backend/cuda/operations.h"
#include "backend/cuda/probe.h"
#include "backend/cuda/recurrence.h"
#include "base/message.h"

namespace elman {
namespace cuda {

GpuModel probe(int device) {
  // Cards that share the host's memory give zero for some of these, or refuse the question.
  const auto if_known = [device](cudaDeviceAttr which) {
    int value = 0;
    if (cudaDeviceGetAttribute(&value, which, device) != cudaSuccess) cudaGetLastError();
    return value;
  };
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "asking about the GPU");
  GpuModel gpu{.name = static_cast<const char*>(properties.name),
               .arch = code_arch(device),
               .card_arch = 10 * properties.major + properties.minor,
               .multiprocessors = device_attribute(cudaDevAttrMultiProcessorCount, device),
               .shared_bytes = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
               .l2_bytes = if_known(cudaDevAttrL2CacheSize),
               .clock_ghz = if_known(cudaDevAttrClockRate) * 1e-6,
               .memory_bytes_per_ns =
                   if_known(cudaDevAttrMemoryClockRate) * 2e-6 * if_known(cudaDevAttrGlobalMemoryBusWidth) / 8};
  guess_unreported(gpu);
  if (gpu.arch == 0) {
    fail(Error::Kind::unsupported, message("this build has no code for the {} (sm_{})", gpu.name, gpu.card_arch)
                                       .remedy("it needs sm_75 or later and a `make` on this machine")
                                       .remedy("use {}", Setting{"device", {"cpu"}}));
  }
  gpu.has_warpgroups = gpu.card_arch == 90 && code_has_warpgroups(device);
  count_resident_clusters(device, gpu);
  return gpu;
}

namespace {

/// For a scope, lets this thread make the calls that a capture would otherwise refuse, and be spoiled by.
class RelaxedCapture : public Resource {
 public:
  RelaxedCapture() { check(cudaThreadExchangeStreamCaptureMode(&mode_), "stepping outside a capture"); }
  ~RelaxedCapture() override { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

class CudaBackend final : public Backend, public StreamBorrower, public RankConnector {
 public:
  explicit CudaBackend(int device)
      : device_(device), gpu_(probe(device)), info_(describe_gpu(gpu_, fmt::format("cuda:{}", device))) {}

  const DeviceInfo& info() const override { return info_; }
  LayerPlan plan_layer(const LayerShape& shape) const override { return plan_layers(gpu_, shape).front(); }
  LossPlan plan_loss(const LossShape& shape) const override { return cuda::plan_loss(gpu_, shape); }

  Memory allocate(Index bytes) override { return allocate_on(device_, bytes); }
  Memory allocate_staging(Index bytes) override { return allocate_pinned(device_, bytes); }
  bool can_address(const void* pointer) const override { return addressable_on(device_, pointer); }
  std::unique_ptr<Stream> create_stream(Priority priority) override {
    return std::make_unique<CudaStream>(device_, priority);
  }
  std::unique_ptr<Event> create_event() override { return create_event_on(device_); }
  std::unique_ptr<DeviceSums> connect(Ranks& ranks) override { return open_nccl(ranks, device_); }
  std::unique_ptr<BorrowedStream> create_borrowed_stream() override { return create_borrowed_stream_on(device_); }
  void outside_capture(const std::function<void()>& work) override {
    const DeviceScope scope(device_);
    const RelaxedCapture relaxed;
    work();
  }

  void copy(std::span<const CopyOp> ops, Stream& stream) override { cuda::copy(ops, CudaStream::of(stream)); }
  void gemm(const GemmOp& op, Stream& stream) override { cuda::gemm(op, CudaStream::of(stream)); }
  void normalise(const NormOp& op, Stream& stream) override { cuda::normalise(op, CudaStream::of(stream)); }
  void sum_columns(const ColumnSumOp& op, Stream& stream) override { cuda::sum_columns(op, CudaStream::of(stream)); }
  void check_lengths(const CheckLengthsOp& op, Stream& stream) override {
    cuda::check_lengths(op, CudaStream::of(stream));
  }
  void write_integers(std::span<const std::int32_t> values, std::int32_t* to, Stream& stream) override {
    cuda::write_integers(values, to, CudaStream::of(stream));
  }
  void draw_random(RandomState* state, RandomState* drawn, Stream& stream) override {
    cuda::draw_random(state, drawn, CudaStream::of(stream));
  }
  void embed(const EmbeddingOp& op, Stream& stream) override { cuda::embed(op, CudaStream::of(stream)); }
  void embed_backward(const EmbeddingOp& op, Stream& stream) override {
    cuda::embed_backward(op, CudaStream::of(stream));
  }
  void pack_layer(const LayerPlan& plan, Pass pass, const LayerWeights& weights, std::vector<CopyOp>& copies,
                  Stream& stream) override {
    cuda::pack_layer(plan, pass, weights, copies, CudaStream::of(stream));
  }
  void layer_forward(const LayerPlan& plan, const LayerForwardOp& op, Stream& stream) override {
    cuda::layer_forward(plan, op, CudaStream::of(stream));
  }
  void layer_backward(const LayerPlan& plan, const LayerBackwardOp& op, Stream& stream) override {
    cuda::layer_backward(plan, op, CudaStream::of(stream));
  }
  void move_leg(const FoldOp& op, Stream& stream) override { cuda::move_leg(op, CudaStream::of(stream)); }
  void settle_borders(const BorderOp& op, Stream& stream) override { cuda::settle_borders(op, CudaStream::of(stream)); }
  void softmax_nll(const LossPlan& plan, const LossOp& op, Stream& stream) override {
    cuda::softmax_nll(gpu_, plan, op, CudaStream::of(stream));
  }
  void activate(const ActivationOp& op, Stream& stream) override { cuda::activate(op, CudaStream::of(stream)); }
  void activate_backward(const ActivationBackwardOp& op, Stream& stream) override {
    cuda::activate_backward(op, CudaStream::of(stream));
  }
  void feed_back(const FeedbackOp& op, Stream& stream) override { cuda::feed_back(op, CudaStream::of(stream)); }
  void feed_back_backward(const FeedbackBackwardOp& op, Stream& stream) override {
    cuda::feed_back_backward(op, CudaStream::of(stream));
  }
  void squared_error(const SquaredErrorOp& op, Stream& stream) override {
    cuda::squared_error(op, CudaStream::of(stream));
  }
  void beam_step(const BeamStepOp& op, Stream& stream) override {
    require(op.width >= 1 && op.width <= kWidestBeam, "a beam is {} wide, and must be 1 to {}", op.width, kWidestBeam);
    cuda::beam_step(op, CudaStream::of(stream));
  }
  void optimizer_step(const OptimizerOp& op, Stream& stream) override {
    cuda::optimizer_step(op, CudaStream::of(stream));
  }

 private:
  int device_;
  GpuModel gpu_;
  DeviceInfo info_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Backend> open_cuda_backend(int ordinal, bool make_current) {
  int count = 0;
  if (const cudaError_t result = cudaGetDeviceCount(&count); result != cudaSuccess) {
    cudaGetLastError();
    fail(Error::Kind::unsupported, message("no GPU can be used ({})", cudaGetErrorString(result))
                                       .remedy("install or update the NVIDIA driver")
                                       .remedy("use {}", Setting{"device", {"cpu"}}));
  }
  if (ordinal < 0 || ordinal >= count) {
    fail(Error::Kind::unsupported, message("there is no GPU {}: this machine has {}, numbered from 0", ordinal, count)
                                       .remedy("use another {}", Setting{"device"}));
  }
  if (make_current) cuda::check(cudaSetDevice(ordinal), "selecting a GPU");
  return std::make_unique<cuda::CudaBackend>(ordinal);
}

}  // namespace elman
