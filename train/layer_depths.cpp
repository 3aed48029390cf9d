#include "wick/train/layer_depths.h"

#include <algorithm>
#include <typeinfo>
#include <unordered_map>
#include <utility>

#include "wick/nn/models/model.h"
#include "wick/nn/sequential.h"

namespace wick::training {
namespace {

/// A module that has parameters, its own or its children's. Each parameter is its place in the model's list.
struct Node {
  nn::Module* module;
  /// The length of what the names of its parameters start with.
  size_t prefix_size;
  std::vector<size_t> own{};
  std::vector<size_t> all{};
  int64_t weights = 0;
  std::vector<Node> children{};
};

/// Parameters that share a layer.
struct Piece {
  std::vector<size_t> parameters;
  bool is_block;
};

/// A ModuleList is told by its having no forward pass, since it is a template.
bool is_list(const Node& node) {
  return dynamic_cast<nn::Sequential*>(node.module) != nullptr ||
         (dynamic_cast<nn::Layer*>(node.module) == nullptr && node.own.empty() &&
          node.module->named_children().front().name == "0");
}

bool could_be_block(const Node& node) { return node.weights >= 2; }

class Tree {
 public:
  Tree(nn::Module& model, const std::vector<ListedParameter>& parameters) : parameters_(parameters) {
    for (size_t i = 0; i < parameters.size(); ++i)
      by_prefix_[parameters[i].name.substr(0, parameters[i].name.rfind('.') + 1)].push_back(i);
    root_ = grow(model, "");
    // A mere wrapper tells nothing of where the head is.
    while (root_.own.empty() && root_.children.size() == 1) root_ = Node(std::move(root_.children.front()));
  }

  std::vector<int64_t> depths() const {
    std::vector<Piece> trunk;
    std::vector<size_t> head;
    add_singly(root_.own, trunk);
    const std::vector<const Node*> heads = find_heads();
    for (const Node& child : root_.children) {
      // A norm that was added after the head has nowhere else to go.
      if (std::ranges::count(heads, &child) > 0 ||
          (!heads.empty() && &child > heads.back() && child.weights == 0)) {
        head.insert(head.end(), child.all.begin(), child.all.end());
      } else {
        add_pieces(child, is_stack(root_), trunk);
      }
    }

    std::vector<std::vector<size_t>> layers = join_into_layers(trunk);
    if (!head.empty()) layers.push_back(head);
    std::vector<int64_t> depths(parameters_.size());
    for (int64_t depth = std::ssize(layers) - 1; const std::vector<size_t>& layer : layers) {
      for (const size_t parameter : layer) depths[parameter] = depth;
      --depth;
    }
    return depths;
  }

 private:
  Node grow(nn::Module& module, const std::string& prefix) const {
    Node node{&module, prefix.size()};
    if (const auto own = by_prefix_.find(prefix); own != by_prefix_.end()) node.all = node.own = own->second;
    for (const nn::NamedModule& named : module.named_children()) {
      Node child = grow(named.module, prefix + named.name + ".");
      if (child.all.empty()) continue;
      node.all.insert(node.all.end(), child.all.begin(), child.all.end());
      node.children.push_back(std::move(child));
    }
    node.weights = std::ranges::count_if(node.all, [&](size_t i) { return parameters_[i].is_weight; });
    return node;
  }

  /// The root's children that hold a ready-made model's heads. In any other model it is the last child with a
  /// weight, unless that holds blocks.
  std::vector<const Node*> find_heads() const {
    std::vector<const Node*> heads;
    if (auto* const model = dynamic_cast<nn::models::Model*>(root_.module)) {
      std::vector<nn::Layer*> layers = model->auxiliary_heads();
      layers.push_back(&model->head());
      for (const Node& child : root_.children) {
        const std::string prefix = child.module->path() + ".";
        if (std::ranges::any_of(layers,
                                [&](nn::Layer* layer) { return (layer->path() + ".").starts_with(prefix); }))
          heads.push_back(&child);
      }
      return heads;
    }
    const auto last = std::find_if(root_.children.rbegin(), root_.children.rend(),
                                   [](const Node& child) { return child.weights > 0; });
    if (last != root_.children.rend() && !holds_blocks(*last)) heads.push_back(&*last);
    return heads;
  }

  bool have_same_keys(const Node& a, const Node& b) const {
    const auto keys_of = [&](const Node& node) {
      return [&](size_t i) { return std::string_view(parameters_[i].name).substr(node.prefix_size); };
    };
    return std::ranges::equal(a.all, b.all, {}, keys_of(a), keys_of(b));
  }

  /// Whether its children repeat one design. Outside a list they must also have the same keys, since a
  /// block's branches are often of one type.
  bool is_stack(const Node& node) const {
    return node.children.size() >= 2 && std::ranges::all_of(node.children, [&](const Node& child) {
             const Node& first = node.children.front();
             const nn::Module& module = *child.module;
             const nn::Module& first_module = *first.module;
             return could_be_block(child) && typeid(module) == typeid(first_module) &&
                    (is_list(node) || have_same_keys(child, first));
           });
  }

  bool holds_blocks(const Node& node) const {
    return is_stack(node) || dynamic_cast<nn::models::Model*>(node.module) != nullptr ||
           std::ranges::any_of(node.children, [&](const Node& child) { return holds_blocks(child); });
  }

  static void add_singly(const std::vector<size_t>& parameters, std::vector<Piece>& pieces) {
    for (const size_t parameter : parameters) pieces.push_back({{parameter}, false});
  }

  void add_pieces(const Node& node, bool is_in_stack, std::vector<Piece>& pieces) const {
    // A list of plain layers is a block only where it repeats: VGG's features are none.
    const bool is_open_list =
        is_list(node) && (!is_in_stack || std::ranges::any_of(node.children, could_be_block));
    if (could_be_block(node) && !is_open_list && !holds_blocks(node))
      return pieces.push_back({node.all, true});
    add_singly(node.own, pieces);
    const bool stacks = is_stack(node);
    for (const Node& child : node.children) add_pieces(child, stacks, pieces);
  }

  std::vector<std::vector<size_t>> join_into_layers(const std::vector<Piece>& pieces) const {
    const bool has_blocks = std::ranges::any_of(pieces, &Piece::is_block);
    std::vector<std::vector<size_t>> layers;
    std::vector<size_t> waiting;
    const auto end_layer = [&] { layers.push_back(std::exchange(waiting, {})); };
    bool has_seen_weight = false;
    for (const Piece& piece : pieces) {
      const bool begins_layer = has_blocks ? piece.is_block && layers.empty() && !waiting.empty()
                                           : parameters_[piece.parameters.front()].is_weight &&
                                                 std::exchange(has_seen_weight, true);
      if (begins_layer) end_layer();
      waiting.insert(waiting.end(), piece.parameters.begin(), piece.parameters.end());
      if (piece.is_block) end_layer();
    }
    if (has_blocks) {
      layers.back().insert(layers.back().end(), waiting.begin(), waiting.end());
    } else if (!waiting.empty()) {
      end_layer();
    }
    return layers;
  }

  const std::vector<ListedParameter>& parameters_;
  /// Each module's own parameters, by what their names start with.
  std::unordered_map<std::string, std::vector<size_t>> by_prefix_;
  Node root_{};
};

}  // namespace

std::vector<int64_t> layer_depths(nn::Module& model, const std::vector<ListedParameter>& parameters) {
  return Tree(model, parameters).depths();
}

}  // namespace wick::training
