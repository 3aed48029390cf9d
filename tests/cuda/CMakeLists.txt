# These hold on any GPU, real or emulated.
wick_add_tests(cuda conv_batch_norm_test.cpp conv_forms_test.cpp families_test.cpp graph_test.cpp loader_test.cpp
               models.cpp reduce_columns_test.cpp rounded_copy_test.cpp runtime_test.cpp small_inputs_test.cpp
               training_test.cpp)
get_property(list_of_families SOURCE ${PROJECT_SOURCE_DIR}/nn/models/create.cpp TARGET_DIRECTORY wick
             PROPERTY COMPILE_DEFINITIONS)
set_property(SOURCE families_test.cpp
             PROPERTY COMPILE_DEFINITIONS ${list_of_families} WICK_TEST_ON_GPU=$<BOOL:${WICK_TEST_ON_GPU}>)
target_include_directories(cuda_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${WICK_CUDNN_INCLUDE})
if(WICK_HAS_NVJPEG)
  target_sources(cuda_tests PRIVATE jpeg_test.cpp photos.cpp)
  target_link_libraries(cuda_tests PRIVATE JPEG::JPEG)

  add_executable(nvjpeg-probe nvjpeg_probe.cpp)
  wick_sources_know_nvjpeg(nvjpeg-probe nvjpeg_probe.cpp)
  target_include_directories(nvjpeg-probe BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE})
  target_include_directories(nvjpeg-probe SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(nvjpeg-probe PRIVATE wick)
  add_test(NAME NvidiaLibraries.NvjpegHasAllThatWickCalls COMMAND nvjpeg-probe)
endif()
if(WICK_TEST_ON_GPU)
  return()
endif()
# At full size nothing is computed, so one schedule serves.
wick_test_gpu_targets(cuda *-FullSize.*)

# The emulator does not see nvcc's code, and a small change to this kernel can lose its 16-byte stores, or the
# instruction that rounds to bfloat16.
add_test(NAME GeneratedCode.OptimisersRoundAndStoreWholePacks
         COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 -arch=compute_80 -ptx -o /dev/stdout
                 "-I$<JOIN:$<TARGET_PROPERTY:wick,INCLUDE_DIRECTORIES>,;-I>" ${PROJECT_SOURCE_DIR}/optim/cuda/kernels.cu
         COMMAND_EXPAND_LISTS)
set_tests_properties(GeneratedCode.OptimisersRoundAndStoreWholePacks
                     PROPERTIES PASS_REGULAR_EXPRESSION "cvt\\.rn\\.bf16x2\\.f32.*st\\.global\\.v4\\.[fb]32")

# These need the emulator's counters and controls.
wick_add_tests(cuda_emulated conv_plans_test.cpp counters_test.cpp faults_test.cpp models.cpp)
target_link_libraries(cuda_emulated_tests PRIVATE nlohmann_json::nlohmann_json)

if(WICK_HAS_NVJPEG)
  wick_add_tests(cuda_jpeg emulated_jpeg_test.cpp photos.cpp)
  target_link_libraries(cuda_jpeg_tests PRIVATE JPEG::JPEG ZLIB::ZLIB)
  wick_test_gpu_targets(cuda_jpeg EmulatedJpeg.*)
endif()

add_library(step_cost STATIC models.cpp step_cost.cpp)
target_include_directories(step_cost PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(step_cost BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE})
target_link_libraries(step_cost PUBLIC test_support wick_under_test fmt::fmt)
target_compile_options(step_cost PUBLIC -O0)
add_executable(count-steps count_steps.cpp)
target_link_libraries(count-steps PRIVATE step_cost)
set_target_properties(count-steps PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

if(WICK_PROGRAMS)
  add_executable(emulated-mnist $<TARGET_OBJECTS:wick-mnist>)
  target_link_libraries(emulated-mnist PRIVATE wick_under_test)
  set_target_properties(emulated-mnist PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_sources(cuda_emulated_tests PRIVATE recipe_test.cpp ../recipes/process.cpp)
  add_dependencies(cuda_emulated_tests emulated-mnist)

  target_sources(cuda_emulated_tests PRIVATE libraries_test.cpp)
  set_property(SOURCE libraries_test.cpp PROPERTY COMPILE_DEFINITIONS
    WICK_MNIST="$<TARGET_FILE:wick-mnist>" WICK_LIBRARIES="$<TARGET_FILE:wick-libraries>"
    OTHER_LIBRARY="$<TARGET_FILE:ZLIB::ZLIB>" WICK_HAS_NCCL=$<BOOL:${WICK_HAS_NCCL}>)
  add_dependencies(cuda_emulated_tests wick-mnist wick-libraries)

  # Apart, since one schedule is all that there is time for.
  wick_add_tests(cuda_recipes steps_test.cpp ../recipes/process.cpp)
  target_link_libraries(cuda_recipes_tests PRIVATE nlohmann_json::nlohmann_json small_recipes step_cost)
  set_property(SOURCE recipe_test.cpp steps_test.cpp PROPERTY COMPILE_DEFINITIONS EMULATED_MNIST="$<TARGET_FILE:emulated-mnist>")
  add_dependencies(cuda_recipes_tests emulated-mnist)
endif()
