// Gathering the ops that one thread calls into a Graph.
#pragma once

#include <unordered_map>

#include "wick/graph/call.h"

namespace wick::graph {

/// While it lives, it hears of each op that this thread calls from outside any other op.
class Listener {
 public:
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  /// The node of a call that is about to run. Its inputs are read now, since it may change the first one.
  virtual Node begin(std::string_view op, const Inputs& inputs, Attributes attributes) = 0;
  virtual void end(Node node, const std::vector<Tensor>& outputs) = 0;

 protected:
  /// A tensor that has a value in the graph, and the version of its storage at that time.
  struct Known {
    /// It keeps another tensor from taking the address.
    std::weak_ptr<detail::TensorImpl> tensor;
    size_t value;
    uint64_t version;
  };

  Listener();
  ~Listener();
  bool is_inside_op() const;

 private:
  Listener* outer_;
};

/// It records while it lives. It keeps no tensor's memory.
class Recorder final : public Listener {
 public:
  explicit Recorder(const Tensor& input);

  /// Turns a constant into a parameter or a buffer. A shared one keeps its first name.
  void name(const Tensor& tensor, Value::Kind kind, const std::string& name);
  Node begin(std::string_view op, const Inputs& inputs, Attributes attributes) override;
  void end(Node node, const std::vector<Tensor>& outputs) override;
  Graph finish(const Tensor& output);

 private:
  size_t new_value(const Tensor& tensor, Value::Kind kind);
  size_t value_of(const Tensor& tensor);

  Graph graph_;
  std::unordered_map<const detail::TensorImpl*, Known> known_;
};

/// Puts -1 for each size in which `graph` differs from that of another batch. Any other difference is an
/// error of `op`.
void generalize(std::string_view op, Graph& graph, const Graph& other_batch);

/// "the call of conv2d in layer1.0.conv1", for errors.
std::string describe_call(std::string_view op, const std::string& layer);

}  // namespace wick::graph
