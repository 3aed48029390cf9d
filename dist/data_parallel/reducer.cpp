#include "wick/dist/data_parallel/reducer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "wick/base/trace.h"
#include "wick/dist/data_parallel/replica_checks.h"
#include "wick/tensor/check.h"
#include "wick/tensor/gpu.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/modes.h"
#include "wick/tensor/view.h"

namespace wick::dist {

bool& no_sync_mode() {
  thread_local bool is_enabled = false;
  return is_enabled;
}

void ReducerOptions::check(std::string_view name) const {
  if (!(caps.others_mb >= 0)) fail(name, "bucket_cap_mb is {}, but must not be negative", caps.others_mb);
  if (!(caps.first_mb >= 0)) fail(name, "first_bucket_cap_mb is {}, but must not be negative", caps.first_mb);
  if (op != ReduceOp::avg && op != ReduceOp::sum) fail(name, "op is min or max, but must be avg or sum");
  if (!(predivide_factor > 0 && std::isfinite(predivide_factor)))
    fail(name, "gradient_predivide_factor is {}, but must be positive and finite", predivide_factor);
  if (op == ReduceOp::sum && predivide_factor != 1)
    fail(name, "gradient_predivide_factor is {}, but must be 1 unless op is avg", predivide_factor);
}

/// One reduction of all the buckets.
class GradientReducer::Reduction final : public autograd::BackwardObserver {
 public:
  Reduction(GradientReducer& reducer, std::vector<int64_t> times) : self_(reducer), times_(std::move(times)) {
    self_.reduction_ = this;
  }

  ~Reduction() override {
    self_.reduction_ = nullptr;
    // After an exception, nothing may go on writing to the gradients.
    try {
      wait();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the first error is on its way, and says more.
    }
  }

  void advance(int64_t done) override {
    while (works_.size() < times_.size() && times_[works_.size()] <= done) launch();
  }

  void end() override {
    advance(BucketSchedule::at_end);
    wait();
    if (const double factor = self_.options_.predivide_factor; factor != 1) {
      for (const Bucket& bucket : self_.buckets_.list) bucket.flat.mul_(factor);
    }
    // A rank that used every parameter has nothing to learn from the flags, so its host need not wait.
    if (!unused_.empty()) {
      const std::vector<bool> used = self_.used_anywhere();
      for (const auto& [index, grad] : unused_) {
        if (used[index]) self_.leaf(index).grad = grad;
      }
    }
    self_.is_reduced_ = true;
    self_.holds_results_ = true;
  }

  /// A pass inside this one adds to what this one reduces, so it must not come too late.
  void check_nested(const PassTiming& nested) const {
    for (size_t b = 0; b < works_.size(); ++b) {
      for (const size_t i : self_.buckets_.list[b].members) {
        if (nested.ready[i] == PassTiming::never) continue;
        fail("backward",
             "a pass inside another reaches {} after its bucket has gone: set first_bucket_cap_mb above the "
             "model's size",
             self_.names_[i]);
      }
    }
  }

 private:
  void launch() {
    const trace::Span span("launch bucket");
    const Bucket& bucket = self_.buckets_.list[works_.size()];
    for (const size_t i : bucket.members) copy_into_bucket(i);
    if (works_.size() + 1 == times_.size()) {
      self_.buckets_.flags.fill_(1);
      for (const auto& [index, grad] : unused_)
        view::select(self_.buckets_.flags, 0, static_cast<int64_t>(index)).zero_();
    }
    const ReducerOptions& options = self_.options_;
    if (options.predivide_factor != 1) bucket.flat.mul_(1 / options.predivide_factor);
    works_.push_back(self_.world_.all_reduce(bucket.flat, {.op = options.op, .async_op = true}));
  }

  /// Puts this rank's share in the bucket. Usually the gradient's kernel has written it there.
  void copy_into_bucket(size_t index) {
    autograd::Output& leaf = self_.leaf(index);
    const bool is_new = std::exchange(leaf.bucket_view.was_added_to, false);
    const bool is_used = leaf.grad.defined() && is_new;
    if (is_used && leaf.bucket_view.holds(leaf.grad)) return mark_changed(leaf.grad);
    const Tensor grad = leaf.bucket_view.claim();
    if (leaf.grad.defined()) {
      copy_into(grad, leaf.grad);
    } else {
      grad.zero_();
    }
    if (is_used) {
      leaf.grad = grad;
    } else {
      unused_.emplace_back(index, grad);
    }
  }

  void wait() {
    while (waited_for_ < works_.size()) {
      const trace::Span span("wait for bucket");
      works_[waited_for_++].wait();
    }
  }

  GradientReducer& self_;
  std::vector<int64_t> times_;
  std::vector<Work> works_;
  size_t waited_for_ = 0;
  /// What this rank sends for parameters that it did not use. They become gradients if another rank did.
  std::vector<std::pair<size_t, Tensor>> unused_;
};

GradientReducer::GradientReducer(std::string_view name, World world, const ReducerOptions& options)
    : name_(name), world_(std::move(world)), options_(options) {}

GradientReducer::~GradientReducer() {
  for (size_t i = 0; i < leaves_.size(); ++i) leaf(i).bucket_view.move_to({});
  note_change();
}

void GradientReducer::add(const StateDict& parameters) {
  std::vector<std::string> lines;
  for (const auto& [name, param] : parameters) {
    if (!autograd::edge_of(param).node->outputs.front().bucket_view.reducer.expired()) {
      fail(name_, "{} is already reduced by a DataParallel or a DistributedOptimizer, but one is enough",
           name);
    }
    lines.push_back(fmt::format("{}{}, with its dimensions in memory as {}", describe_tensor(name, param),
                                param.requires_grad() ? "" : ", frozen", dim_order(param)));
  }
  check_same_lines(name_, world_, lines);
  reopen();
  for (const auto& [name, param] : parameters) {
    const size_t index = params_.size();
    names_.push_back(name);
    params_.push_back(param);
    indices_[leaves_.emplace_back(autograd::edge_of(param).node.get())] = index;
    leaf(index).bucket_view.reducer = weak_from_this();
    if (!param.requires_grad()) leaf(index).bucket_view.was_added_to = false;
  }
  note_change();
}

PassTiming GradientReducer::time_pass(std::span<autograd::Node* const> order) const {
  PassTiming timing{.ready = std::vector(params_.size(), PassTiming::never)};
  for (int64_t time = 0; const autograd::Node* node : order) {
    ++time;
    if (node->collective != nullptr) {
      timing.collective_times.push_back(time);
      timing.collectives.push_back(node->collective);
    } else if (const auto found = indices_.find(node); found != indices_.end()) {
      timing.ready[found->second] = time;
    }
  }
  return timing;
}

void GradientReducer::check_frozen() const {
  for (size_t i = 0; i < params_.size(); ++i) {
    if (params_[i].requires_grad() || !leaf(i).bucket_view.was_added_to || !leaf(i).grad.defined()) continue;
    fail(name_,
         "{} is frozen, but has a gradient that was never reduced: freeze it after the pass that ends the "
         "accumulation, or call zero_grad()",
         names_[i]);
  }
}

void GradientReducer::rebuild_buckets(const PassTiming& timing) {
  check_frozen();
  bool is_current = buckets_.places.size() == params_.size();
  for (size_t i = 0; is_current && i < params_.size(); ++i) {
    is_current = params_[i].requires_grad() ? leaf(i).bucket_view.exists() : !buckets_.places[i].defined();
  }
  if (is_current) return;

  std::vector<std::string> lines;
  for (size_t i = 0; i < params_.size(); ++i)
    lines.push_back(describe_tensor(names_[i], params_[i]) + (params_[i].requires_grad() ? "" : ", frozen"));
  check_same_lines(name_, world_, lines);
  schedule_ = BucketSchedule(world_, timing);
  std::vector<size_t> order = schedule_.order();
  std::erase_if(order, [&](size_t i) { return !params_[i].requires_grad(); });
  buckets_ = Buckets(params_, order, options_.caps);
  for (size_t i = 0; i < params_.size(); ++i) leaf(i).bucket_view.move_to(buckets_.places[i]);
  note_change();
}

void GradientReducer::reopen() {
  const bool holds_results = std::exchange(holds_results_, false);
  is_reduced_ = false;
  // An average of averages is right, but a sum that every rank holds must count only once.
  if (!holds_results || options_.op != ReduceOp::sum) return;
  for (size_t i = 0; i < params_.size(); ++i) {
    autograd::Output& output = leaf(i);
    if (!output.keeps_grad || !output.bucket_view.holds(output.grad)) continue;
    if (world_.rank() != 0) output.grad.zero_();
    output.bucket_view.was_added_to = true;
  }
}

void GradientReducer::check_replicas() {
  // The second pass is the first that follows an update. A graph cannot read the weights.
  constexpr int64_t interval = 1000;
  if (StorageLog::is_active() || ++passes_ % interval != 2) return;
  StateDict parameters;
  for (size_t i = 0; i < params_.size(); ++i) parameters.set(names_[i], params_[i]);
  check_same_values(name_, world_, parameters);
}

std::vector<bool> GradientReducer::used_anywhere() const {
  std::vector<bool> used;
  cuda::between_graphs([&] { used = buckets_.flags.to_vector<bool>(); });
  return used;
}

std::unique_ptr<autograd::BackwardObserver> GradientReducer::begin(std::span<autograd::Node* const> order,
                                                                   bool is_first) {
  if (reduction_ != nullptr) {
    reduction_->check_nested(time_pass(order));
    return nullptr;
  }
  reopen();
  if (no_sync_mode()) return nullptr;

  const PassTiming pass = time_pass(order);
  rebuild_buckets(pass);
  check_replicas();
  // If the buckets of two owners were interleaved, each rank might do it differently.
  return std::make_unique<Reduction>(*this, is_first
                                                ? schedule_.launch_times(world_, pass, buckets_, names_)
                                                : std::vector(buckets_.list.size(), BucketSchedule::at_end));
}

void GradientReducer::synchronize() {
  if (reduction_ != nullptr) fail(name_, "it was called during backward(), but must come after it");
  if (is_reduced_) return;
  rebuild_buckets(time_pass({}));
  // Gradients may also have been set by hand.
  for (size_t i = 0; i < params_.size(); ++i) leaf(i).bucket_view.was_added_to = params_[i].requires_grad();
  // GCC 14 would take the address of one on the stack for a dangling pointer.
  std::make_unique<Reduction>(*this, std::vector(buckets_.list.size(), BucketSchedule::at_end))->end();
}

void GradientReducer::note_step() { is_reduced_ = false; }

}  // namespace wick::dist
