// Gathering the ops that one thread calls into a Graph.
#pragma once

#include <unordered_map>

#include "wick/graph/call.h"

namespace wick::graph {

/// It records while it lives. It keeps no tensor's memory.
class Recorder {
 public:
  explicit Recorder(const Tensor& input);
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Turns a constant into a parameter or a buffer. A shared one keeps its first name.
  void name(const Tensor& tensor, Value::Kind kind, const std::string& name);
  /// The node of a call that is about to run. Its inputs are read now, since it may change the first one.
  Node begin(std::string_view op, const Inputs& inputs, Attributes attributes);
  void end(Node node, const std::vector<Tensor>& outputs);
  Graph finish(const Tensor& output);

 private:
  struct Known {
    /// It keeps another tensor from taking the address.
    std::weak_ptr<detail::TensorImpl> tensor;
    size_t value;
    uint64_t version;
  };

  size_t new_value(const Tensor& tensor, Value::Kind kind);
  size_t value_of(const Tensor& tensor);

  Recorder* outer_;
  Graph graph_;
  std::unordered_map<const detail::TensorImpl*, Known> known_;
};

/// Puts -1 for each size in which `graph` differs from that of another batch. Any other difference is an
/// error.
void generalize(Graph& graph, const Graph& other_batch);

}  // namespace wick::graph
