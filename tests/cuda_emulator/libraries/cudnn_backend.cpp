// cuDNN's backend API. The real library validates every descriptor and plans for an H100. These wrappers
// record what is set, put that device's description in place of the handle, and replace only the execution.
#include <dlfcn.h>
#include <sanitizer/lsan_interface.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "h100_device.h"
#include "tests/cuda_emulator/libraries/convolution.h"
#include "tests/cuda_emulator/libraries/cudnn_call.h"
#include "tests/cuda_emulator/libraries/operation_graph.h"
#include "tests/cuda_emulator/runtime/capture.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
EMULATOR_WRAPS(cudnnBackendCreateDescriptor);
EMULATOR_WRAPS(cudnnBackendDestroyDescriptor);
EMULATOR_WRAPS(cudnnBackendSetAttribute);
EMULATOR_WRAPS(cudnnBackendGetAttribute);
EMULATOR_WRAPS(cudnnBackendFinalize);
EMULATOR_WRAPS(cudnnBackendExecute);

using namespace emulator;

namespace {

using Descriptor = cudnnBackendDescriptor_t;
using Attribute = cudnnBackendAttributeName_t;

/// The emulator's timings must not be kept, unless a test names a file for them.
[[gnu::constructor]] void keep_no_plans() { setenv("WICK_PLAN_CACHE", "", /*overwrite=*/0); }

struct Operation {
  Convolution convolution;
  std::array<int64_t, 3> ids{};
  std::array<int64_t, 3> alignments{};
};

struct Record {
  cudnnBackendDescriptorType_t type;
  bool finalised = false;
  std::map<Attribute, std::vector<int64_t>> integers = {};  ///< Also enumerations.
  std::map<Attribute, std::vector<void*>> pointers = {};
  std::map<Attribute, double> reals = {};
  std::map<Attribute, std::shared_ptr<Record>> parts = {};
  /// Handed on from an operation to its graph, heuristic, engines, configurations and plans.
  std::optional<Operation> operation = {};
  /// The same for operations other than convolutions.
  OperationGraph graph = {};

  // A plan's.
  std::optional<int> device = {};
  int64_t workspace_bytes = 0;

  int64_t integer(Attribute name) const { return integers.at(name).at(0); }
  float real(Attribute name, float unset) const {
    return reals.contains(name) ? static_cast<float>(reals.at(name)) : unset;
  }
};

using Records = std::map<Descriptor, std::shared_ptr<Record>>;

const std::shared_ptr<Record>& record_of(Descriptor descriptor) {
  const auto found = global<Records>().find(descriptor);
  if (found == global<Records>().end()) refuse(CUDNN_STATUS_BAD_PARAM, "a descriptor is null or destroyed");
  return found->second;
}

/// While it plans without a device, the real library leaks the cuBLASLt handles that it fails to make.
template <class Body>
cudnnStatus_t planning_call(const char* function, const Body& body) {
#ifdef __SANITIZE_ADDRESS__
  const __lsan::ScopedDisabler leaks_allowed;
#endif
  return cudnn_call(function, body);
}

/// A descriptor of the emulator's own.
std::shared_ptr<void> real_descriptor(cudnnBackendDescriptorType_t type) {
  Descriptor descriptor = nullptr;
  check_cudnn(__real_cudnnBackendCreateDescriptor(type, &descriptor));
  return {descriptor, __real_cudnnBackendDestroyDescriptor};
}

void describe_h100(Descriptor properties) {
  const std::string_view json = h100_device_json;
  check_cudnn(__real_cudnnBackendSetAttribute(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                              CUDNN_TYPE_CHAR, static_cast<int64_t>(json.size()) + 1,
                                              h100_device_json));
}

struct H100 {
  H100() {
    describe_h100(properties.get());
    check_cudnn(__real_cudnnBackendFinalize(properties.get()));
  }
  std::shared_ptr<void> properties = real_descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
};

/// Only fused graphs need it. See driver.cpp.
void load_driver() {
  static const void* const driver = dlopen(EMULATED_DRIVER, RTLD_NOW);
  if (driver == nullptr) refuse(CUDNN_STATUS_INTERNAL_ERROR, "{} cannot be loaded", EMULATED_DRIVER);
}

void target_h100(Descriptor descriptor, Attribute name) {
  Descriptor properties = global<H100>().properties.get();
  check_cudnn(
      __real_cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &properties));
}

template <class T>
std::span<const T> elements(const void* values, int64_t count) {
  return {static_cast<const T*>(values), static_cast<size_t>(count)};
}

void remember(Record& record, Attribute name, cudnnBackendAttributeType_t type, int64_t count,
              const void* values) {
  const auto keep = [](auto& list, auto given) { list.assign(given.begin(), given.end()); };
  switch (type) {
    case CUDNN_TYPE_INT64: return keep(record.integers[name], elements<int64_t>(values, count));
    case CUDNN_TYPE_DATA_TYPE: return keep(record.integers[name], elements<cudnnDataType_t>(values, count));
    case CUDNN_TYPE_CONVOLUTION_MODE:
      return keep(record.integers[name], elements<cudnnConvolutionMode_t>(values, count));
    case CUDNN_TYPE_POINTWISE_MODE:
      return keep(record.integers[name], elements<cudnnPointwiseMode_t>(values, count));
    case CUDNN_TYPE_REDUCTION_OPERATOR_TYPE:
      return keep(record.integers[name], elements<cudnnReduceTensorOp_t>(values, count));
    case CUDNN_TYPE_BOOLEAN: return keep(record.integers[name], elements<bool>(values, count));
    case CUDNN_TYPE_VOID_PTR: return keep(record.pointers[name], elements<void*>(values, count));
    case CUDNN_TYPE_FLOAT: record.reals[name] = *static_cast<const float*>(values); return;
    case CUDNN_TYPE_DOUBLE: record.reals[name] = *static_cast<const double*>(values); return;
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
      for (Descriptor part : elements<Descriptor>(values, count)) {
        record.parts[name] = record_of(part);
        if (record_of(part)->operation) record.operation = record_of(part)->operation;
        record.graph.insert(record.graph.end(), record_of(part)->graph.begin(), record_of(part)->graph.end());
      }
      if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS && record.operation && count != 1)
        refuse(CUDNN_STATUS_NOT_SUPPORTED, "a convolution is emulated only in a graph of its own");
      return;
    default: return;
  }
}

/// The attributes of one kind of convolution.
struct Kind {
  cudnnBackendDescriptorType_t type;
  Convolution::Operand result;
  std::array<Attribute, 3> operands;
  Attribute settings, alpha, beta;
};

#define KIND(TYPE, result, NAME, X, W, Y)                                                               \
  Kind {                                                                                                \
    CUDNN_BACKEND_OPERATION_CONVOLUTION_##TYPE##_DESCRIPTOR, Convolution::result,                       \
        {CUDNN_ATTR_OPERATION_CONVOLUTION_##NAME##_##X, CUDNN_ATTR_OPERATION_CONVOLUTION_##NAME##_##W,  \
         CUDNN_ATTR_OPERATION_CONVOLUTION_##NAME##_##Y},                                                \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##NAME##_CONV_DESC,                                            \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##NAME##_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_##NAME##_BETA \
  }
constexpr std::array kinds = {KIND(FORWARD, y, FORWARD, X, W, Y), KIND(BACKWARD_DATA, x, BWD_DATA, DX, W, DY),
                              KIND(BACKWARD_FILTER, w, BWD_FILTER, X, DW, DY)};
#undef KIND

/// From a record that the real library has accepted, and so has all its attributes.
Operation read_operation(const Record& record, const Kind& kind) {
  const Record& settings = *record.parts.at(kind.settings);
  if (settings.integer(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) != 2 ||
      settings.integer(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION) {
    refuse(CUDNN_STATUS_NOT_SUPPORTED, "only cross-correlation in two dimensions is emulated");
  }
  Operation operation;
  Convolution& convolution = operation.convolution;
  for (size_t i = 0; i < kind.operands.size(); ++i) {
    const Record& tensor = *record.parts.at(kind.operands[i]);
    convolution.operands[i] = {
        element_of(static_cast<cudnnDataType_t>(tensor.integer(CUDNN_ATTR_TENSOR_DATA_TYPE))),
        channels_last(tensor.integers.at(CUDNN_ATTR_TENSOR_DIMENSIONS).data()),
        channels_last(tensor.integers.at(CUDNN_ATTR_TENSOR_STRIDES).data())};
    operation.ids[i] = tensor.integer(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    operation.alignments[i] = tensor.integer(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
  }
  const auto pair = [&](Attribute name) {
    return std::array{settings.integers.at(name)[0], settings.integers.at(name)[1]};
  };
  const View& filters = convolution.operands[Convolution::w];
  convolution.window = {.size = {filters.sizes[1], filters.sizes[2]},
                        .stride = pair(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                        .padding = pair(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                        .dilation = pair(CUDNN_ATTR_CONVOLUTION_DILATIONS)};
  convolution.result = kind.result;
  convolution.blend = {record.real(kind.alpha, 1), record.real(kind.beta, 0)};
  return operation;
}

GraphTensor read_tensor(const Record& tensor) {
  const auto is_set = [&](Attribute name) {
    return tensor.integers.contains(name) && tensor.integer(name) != 0;
  };
  const auto four = [&](Attribute name) {
    const std::vector<int64_t>& values = tensor.integers.at(name);
    if (values.size() != 4) refuse(CUDNN_STATUS_NOT_SUPPORTED, "only graphs of 4-D tensors are emulated");
    return std::array{values[0], values[1], values[2], values[3]};
  };
  return {tensor.integer(CUDNN_ATTR_TENSOR_UNIQUE_ID),
          {element_of(static_cast<cudnnDataType_t>(tensor.integer(CUDNN_ATTR_TENSOR_DATA_TYPE))),
           four(CUDNN_ATTR_TENSOR_DIMENSIONS), four(CUDNN_ATTR_TENSOR_STRIDES)},
          tensor.integer(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
          is_set(CUDNN_ATTR_TENSOR_IS_VIRTUAL),
          is_set(CUDNN_ATTR_TENSOR_IS_BY_VALUE)};
}

/// Gives the record of an operation that is no convolution its graph, which is that one operation.
void read_graph_operation(Record& record) {
  const auto read = [&](std::initializer_list<Attribute> inputs, Attribute result, int64_t mode = 0) {
    record.graph = {{record.type, mode, {}, read_tensor(*record.parts.at(result))}};
    for (const Attribute input : inputs) {
      if (record.parts.contains(input))
        record.graph[0].inputs.push_back(read_tensor(*record.parts.at(input)));
    }
  };
  switch (record.type) {
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      return read({CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
                  CUDNN_ATTR_OPERATION_MATMUL_CDESC);
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return read(
          {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC},
          CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
          record.parts.at(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)->integer(CUDNN_ATTR_POINTWISE_MODE));
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      return read(
          {CUDNN_ATTR_OPERATION_REDUCTION_XDESC}, CUDNN_ATTR_OPERATION_REDUCTION_YDESC,
          record.parts.at(CUDNN_ATTR_OPERATION_REDUCTION_DESC)->integer(CUDNN_ATTR_REDUCTION_OPERATOR));
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      return read({CUDNN_ATTR_OPERATION_RESHAPE_XDESC}, CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
    default: return;
  }
}

bool uses_tensor_cores(Descriptor configuration) {
  const auto owner = real_descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  Descriptor engine = owner.get();
  int64_t count = 0;
  check_cudnn(__real_cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                              CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine));
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  check_cudnn(__real_cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                              CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT,
                                              &count, notes.data()));
  notes.resize(count);
  return std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
}

void finalise_plan(Descriptor descriptor, Record& plan) {
  if (!plan.device) refuse(CUDNN_STATUS_BAD_PARAM, "the plan has no handle");
  check_capture_modes("building a cuDNN plan, which may load code,");
  target_h100(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  check_cudnn(__real_cudnnBackendFinalize(descriptor));
  int64_t count = 0;
  check_cudnn(__real_cudnnBackendGetAttribute(descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                              CUDNN_TYPE_INT64, 1, &count, &plan.workspace_bytes));
}

void* pointer_for(Record& pack, int64_t id) {
  const std::vector<int64_t>& ids = pack.integers[CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS];
  const std::vector<void*>& pointers = pack.pointers[CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS];
  if (ids.size() != pointers.size() || std::ranges::count(ids, id) != 1) {
    refuse(CUDNN_STATUS_BAD_PARAM, "the variant pack must have one pointer for tensor {}", id);
  }
  return pointers[std::ranges::find(ids, id) - ids.begin()];
}

}  // namespace

cudnnStatus_t __wrap_cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, Descriptor* descriptor) {
  return cudnn_call("cudnnBackendCreateDescriptor", [&] {
    check_cudnn(__real_cudnnBackendCreateDescriptor(type, descriptor));
    global<Records>()[*descriptor] = std::make_shared<Record>(Record{type});
  });
}

cudnnStatus_t __wrap_cudnnBackendDestroyDescriptor(Descriptor descriptor) {
  return cudnn_call("cudnnBackendDestroyDescriptor", [&] {
    if (descriptor != nullptr) record_of(descriptor);
    global<Records>().erase(descriptor);
    check_cudnn(__real_cudnnBackendDestroyDescriptor(descriptor));
  });
}

cudnnStatus_t __wrap_cudnnBackendSetAttribute(Descriptor descriptor, Attribute name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void* values) {
  return cudnn_call("cudnnBackendSetAttribute", [&] {
    Record& record = *record_of(descriptor);
    if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE || name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE ||
        name == CUDNN_ATTR_DEVICEPROP_HANDLE) {
      if (type != CUDNN_TYPE_HANDLE || count != 1)
        refuse(CUDNN_STATUS_BAD_PARAM, "the attribute is one handle");
      record.device = find_cudnn_handle(*static_cast<const cudnnHandle_t*>(values))->device;
      if (name == CUDNN_ATTR_DEVICEPROP_HANDLE) describe_h100(descriptor);
      return;
    }
    if (name == CUDNN_ATTR_DEVICEPROP_DEVICE_ID) return describe_h100(descriptor);
    check_cudnn(__real_cudnnBackendSetAttribute(descriptor, name, type, count, values));
    remember(record, name, type, count, values);
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG && record.operation) {
      record.operation->convolution.tf32 = uses_tensor_cores(*static_cast<const Descriptor*>(values));
    }
  });
}

cudnnStatus_t __wrap_cudnnBackendGetAttribute(Descriptor descriptor, Attribute name,
                                              cudnnBackendAttributeType_t type, int64_t requested,
                                              int64_t* count, void* values) {
  return planning_call("cudnnBackendGetAttribute", [&] {
    const Record& record = *record_of(descriptor);
    check_cudnn(__real_cudnnBackendGetAttribute(descriptor, name, type, requested, count, values));
    if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && record.operation &&
        record.operation->convolution.is_transformed && count != nullptr && *count < requested)
      static_cast<cudnnBackendNumericalNote_t*>(values)[(*count)++] = CUDNN_NUMERICAL_NOTE_WINOGRAD;
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR || values == nullptr) return;
    const int64_t filled = count != nullptr ? std::min(*count, requested) : requested;
    for (int64_t i = 0; i < filled; ++i) {
      std::optional<Operation>& operation = record_of(static_cast<Descriptor*>(values)[i])->operation;
      operation = record.operation;
      record_of(static_cast<Descriptor*>(values)[i])->graph = record.graph;
      // Without a device the heuristic names no Winograd engine, so every fifth for a 3 x 3 filter plays one.
      if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && operation)
        operation->convolution.is_transformed = i % 5 == 4 && operation->convolution.window.taps() == 9;
    }
  });
}

cudnnStatus_t __wrap_cudnnBackendFinalize(Descriptor descriptor) {
  return planning_call("cudnnBackendFinalize", [&] {
    Record& record = *record_of(descriptor);
    if (!record.graph.empty()) load_driver();
    if (record.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
      target_h100(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    if (record.type == CUDNN_BACKEND_ENGINE_DESCRIPTOR) target_h100(descriptor, CUDNN_ATTR_ENGINE_DEVICEPROP);
    if (record.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
      finalise_plan(descriptor, record);
    } else {
      check_cudnn(__real_cudnnBackendFinalize(descriptor));
    }
    for (const Kind& kind : kinds) {
      if (kind.type == record.type) record.operation = read_operation(record, kind);
    }
    read_graph_operation(record);
    if (record.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR && record.operation)
      ++state().counters.convolutions_planned;
    record.finalised = true;
  });
}

cudnnStatus_t __wrap_cudnnBackendExecute(cudnnHandle_t handle, Descriptor execution_plan,
                                         Descriptor variant_pack) {
  return cudnn_call("cudnnBackendExecute", [&] {
    const Record& plan = *record_of(execution_plan);
    Record& pack = *record_of(variant_pack);
    if (plan.type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ||
        pack.type != CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR) {
      refuse(CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE, "it takes a plan and a variant pack");
    }
    if (!plan.finalised || !pack.finalised)
      refuse(CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "a descriptor is not finalised");
    if (!plan.operation && plan.graph.empty())
      refuse(CUDNN_STATUS_NOT_SUPPORTED, "the plan's operations are not emulated");
    LibraryCall call = start_cudnn_work("cudnnBackendExecute", handle);
    if (plan.device != current_device())
      refuse(CUDNN_STATUS_BAD_PARAM, "the plan was made for another device");
    const std::vector<void*>& workspace = pack.pointers[CUDNN_ATTR_VARIANT_PACK_WORKSPACE];
    call.scribbles_on(workspace.empty() ? nullptr : workspace[0], plan.workspace_bytes, 16);
    if (!plan.operation)
      return submit_graph(plan.graph, call, [&](int64_t id) { return pointer_for(pack, id); });

    auto [convolution, ids, alignments] = *plan.operation;
    const std::array names{"x", "w", "y"};
    for (size_t i = 0; i < names.size(); ++i) {
      View& operand = convolution.operands[i];
      operand = operand.at(pointer_for(pack, ids[i]));
      i == convolution.result ? call.writes(names[i], operand, alignments[i])
                              : call.reads(names[i], operand, alignments[i]);
    }
    if (convolution.blend.beta != 0) call.rereads(convolution.operands[convolution.result]);
    call.submit(convolution.effort(), [work = convolution] { work.run(); });
  });
}
// NOLINTEND(bugprone-reserved-identifier)
