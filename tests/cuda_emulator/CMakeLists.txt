# The static library cuda_emulator, to link in place of CUDA::cudart, and its own tests. See README.md.

# Clang can neither clear an argument's padding nor check the alignment of a struct's copy.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  message(FATAL_ERROR "The tests' CUDA emulator needs g++. With another compiler, give -DWICK_CUDA=OFF, "
                      "or -DWICK_TEST_ON_GPU=ON on a machine with a GPU.")
endif()

find_package(Boost REQUIRED CONFIG COMPONENTS context)
find_package(Threads REQUIRED)

add_library(cuda_emulator STATIC
  log.cpp
  state.cpp
  kernels/fiber.cpp
  kernels/grid.cpp
  kernels/launch.cpp
  kernels/symbols.cpp
  libraries/convolution.cpp
  libraries/cublas_lt.cpp
  libraries/cudnn_backend.cpp
  libraries/cudnn_batch_norm.cpp
  libraries/cudnn_call.cpp
  libraries/cudnn_pooling.cpp
  libraries/cudnn_softmax.cpp
  libraries/library_call.cpp
  libraries/maths.cpp
  libraries/operation_graph.cpp
  libraries/product.cpp
  runtime/allocation.cpp
  runtime/capture.cpp
  runtime/devices.cpp
  runtime/errors.cpp
  runtime/memory.cpp
  runtime/poison.cpp
  runtime/queue.cpp
  runtime/streams.cpp)
target_include_directories(cuda_emulator PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(cuda_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${WICK_CUDNN_INCLUDE})
target_link_libraries(cuda_emulator
  PRIVATE fmt::fmt Boost::context Threads::Threads ${CMAKE_DL_LIBS} ${WICK_CUDNN_LIBRARY} ${CUDA_cublasLt_LIBRARY})
# Whatever the build type: full optimisation where tests spend their time, and a quick build elsewhere.
target_compile_options(cuda_emulator PRIVATE -O1)
set_source_files_properties(kernels/grid.cpp libraries/convolution.cpp libraries/maths.cpp
  PROPERTIES COMPILE_OPTIONS -O3)
# It sees only the emulator's own buffers, and sanitizers would keep it from vectorising.
set_source_files_properties(libraries/product.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")

# The emulator opens it by its path, and cuDNN then finds it loaded under the driver's name.
add_library(cuda_emulator_driver SHARED libraries/driver.cpp)
set_target_properties(cuda_emulator_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
add_dependencies(cuda_emulator cuda_emulator_driver)
set_property(SOURCE libraries/cudnn_backend.cpp PROPERTY COMPILE_DEFINITIONS EMULATED_DRIVER="$<TARGET_FILE:cuda_emulator_driver>")

file(READ h100-device.json device_json)
file(CONFIGURE OUTPUT h100_device.h CONTENT "constexpr char h100_device_json[] = R\"(@device_json@)\";\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS h100-device.json)

# Every library call but those that work without a device goes to a wrapper, so one that has none fails to link.
file(GLOB library_headers ${WICK_CUDNN_INCLUDE}/cudnn*.h)
find_file(WICK_CUBLASLT_HEADER cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
set(wrapped __ubsan_handle_type_mismatch_v1)
foreach(header IN LISTS library_headers WICK_CUBLASLT_HEADER)
  file(READ ${header} text)
  string(REGEX MATCHALL "(cudnn|cublasLt)[A-Z][A-Za-z0-9_]*\\(" calls "${text}")
  list(TRANSFORM calls REPLACE "\\(" "")
  list(APPEND wrapped ${calls})
endforeach()
list(REMOVE_DUPLICATES wrapped)
list(FILTER wrapped EXCLUDE REGEX "^cudnn(Create|Destroy|Set|Get|Derive).*(Descriptor(Ex)?|OutputDim)$")
list(FILTER wrapped EXCLUDE REGEX "^cublasLt(MatmulDesc|MatmulPreference|MatrixLayout)")
list(FILTER wrapped EXCLUDE REGEX "Get(Version|CudartVersion|Property|ErrorString|StatusName|StatusString)$")
if(WICK_SANITIZE MATCHES address)
  list(APPEND wrapped __asan_poison_memory_region __asan_unpoison_memory_region)
endif()
list(JOIN wrapped "\n--wrap=" wrap_options)
file(CONFIGURE OUTPUT wrap_options CONTENT "--wrap=@wrap_options@\n" @ONLY)
target_link_options(cuda_emulator INTERFACE LINKER:@${CMAKE_CURRENT_BINARY_DIR}/wrap_options)

# Adds .cu files to `target`, built by the C++ compiler for the emulator. Each is included from a generated
# file, which leaves the .cu file's own properties free for nvcc.
function(wick_emulate_cuda_sources target)
  foreach(source IN LISTS ARGN)
    get_filename_component(source ${source} ABSOLUTE)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
    set(wrapper ${PROJECT_BINARY_DIR}/emulated/${name}.cpp)
    file(CONFIGURE OUTPUT ${wrapper} @ONLY
      CONTENT "#include \"tests/cuda_emulator/device_code.h\"\n#include \"@source@\"\n")
    target_sources(${target} PRIVATE ${wrapper})
    set_property(SOURCE ${wrapper} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS
      -fsanitize=alignment -fsanitize-recover=alignment -fno-strict-aliasing
      -Wno-unknown-pragmas -Wno-subobject-linkage)
  endforeach()
  target_link_libraries(${target} PUBLIC cuda_emulator)
endfunction()

add_executable(cuda_emulator_tests
  self_tests/cublas_lt_test.cpp
  self_tests/cudnn_convolution_test.cpp
  self_tests/cudnn_legacy_test.cpp
  self_tests/runtime_test.cpp)
wick_emulate_cuda_sources(cuda_emulator_tests
  self_tests/capture_test.cu self_tests/kernel_test.cu self_tests/memory_test.cu self_tests/stream_test.cu)
target_link_libraries(cuda_emulator_tests PRIVATE GTest::gmock GTest::gtest_main)
target_compile_options(cuda_emulator_tests PRIVATE -O0)
set_target_properties(cuda_emulator_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_test(NAME cuda_emulator COMMAND cuda_emulator_tests --gtest_brief=1)

if(WICK_HAS_NCCL)
  target_sources(cuda_emulator PRIVATE nccl/calls.cpp nccl/communicator.cpp nccl/mesh.cpp nccl/operation.cpp)
  target_include_directories(cuda_emulator SYSTEM PUBLIC ${WICK_NCCL_INCLUDE})
  target_sources(cuda_emulator_tests PRIVATE self_tests/nccl_test.cpp)
endif()

if(WICK_HAS_NVJPEG)
  target_sources(cuda_emulator PRIVATE nvjpeg/decode.cpp nvjpeg/objects.cpp)
  wick_sources_know_nvjpeg(cuda_emulator nvjpeg/decode.cpp nvjpeg/objects.cpp)
  target_link_libraries(cuda_emulator PRIVATE JPEG::JPEG)
endif()
