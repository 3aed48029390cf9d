wick_public_headers(capture.h creation.h cuda.h device.h dtype.h error.h grad_mode.h memory.h random.h scalar.h shape.h
                    state_dict.h tensor.h)
target_sources(wick PRIVATE
  allocator.cpp capture.cpp check.cpp creation.cpp deferred.cpp device.cpp dtype.cpp generator.cpp grad_mode.cpp in_place.cpp
  layout.cpp leaves.cpp memory.cpp modes.cpp print.cpp random.cpp rounded_copy.cpp shape.cpp state_dict.cpp storage.cpp
  tensor.cpp view.cpp cpu/cgroup.cpp cpu/contention.cpp cpu/copy.cpp cpu/flat_view.cpp cpu/memory.cpp cpu/parallel.cpp
  cpu/matrix_units.cpp cpu/random.cpp cpu/strided_copy.cpp)
if(WICK_HAS_CUDA)
  target_sources(wick PRIVATE
    cuda/copy.cu cuda/graph.cpp cuda/memory.cpp cuda/nvidia_library.cpp cuda/random.cu cuda/runtime.cpp cuda/stream.cpp
    cuda/transfer.cpp)
else()
  target_sources(wick PRIVATE no_cuda.cpp)
endif()
add_subdirectory(io)
