# The GPU bundle: the tests, benchmarks and recipes in a folder that runs on any GPU host. run.py is its script.

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME Bundle.KeepsItsDeadlinesAndGoesOn COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/run_test.py)
set_property(TEST Bundle.KeepsItsDeadlinesAndGoesOn PROPERTY FAIL_REGULAR_EXPRESSION "Ran 0 tests")

if(WICK_HAS_CUDA)
  add_executable(wick-device device.cpp)
  target_include_directories(wick-device BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE})
  target_include_directories(wick-device SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${WICK_CUDNN_INCLUDE})
  target_link_libraries(wick-device PRIVATE wick_under_test)
  set_target_properties(wick-device PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME Bundle.DescribesTheDevice COMMAND wick-device /dev/stdout)
  set_tests_properties(Bundle.DescribesTheDevice PROPERTIES PASS_REGULAR_EXPRESSION "\"deviceVer\":[0-9]+.*}")

  add_executable(wick-libraries libraries.cpp)
  target_include_directories(wick-libraries BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE} ${PROJECT_SOURCE_DIR})
  target_include_directories(wick-libraries SYSTEM PRIVATE
    ${CUDAToolkit_INCLUDE_DIRS} ${WICK_CUDNN_INCLUDE} $<$<BOOL:${WICK_HAS_NCCL}>:${WICK_NCCL_INCLUDE}>)
  target_compile_definitions(wick-libraries PRIVATE WICK_HAS_NCCL=$<BOOL:${WICK_HAS_NCCL}>)
  target_link_libraries(wick-libraries PRIVATE wick ${CMAKE_DL_LIBS})
  set_target_properties(wick-libraries PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()

if(TARGET wick-kernel-log)
  add_executable(fake-cupti fake_cupti.cpp ${PROJECT_SOURCE_DIR}/bench/kernel_log.cpp)
  target_include_directories(fake-cupti SYSTEM PRIVATE ${WICK_CUPTI_INCLUDE} ${CUDAToolkit_INCLUDE_DIRS})
  set_target_properties(fake-cupti PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME Bundle.LogsEachKernelAtExit COMMAND fake-cupti)
  set_tests_properties(Bundle.LogsEachKernelAtExit PROPERTIES ENVIRONMENT WICK_KERNEL_LOG=/dev/stdout
    PASS_REGULAR_EXPRESSION "^10\t15\twick::sgd_kernel.float..\n20\t25\tsm90_xmma_fprop\n30\t35\tMemcpy\n40\t45\tMemset\n$")
endif()

if(NOT WICK_TEST_ON_GPU)
  return()
elseif(NOT WICK_HAS_CUDA OR WICK_HAS_ONEDNN OR NOT BUILD_SHARED_LIBS OR NOT WICK_PROGRAMS OR NOT TARGET wick-bench)
  add_custom_target(gpu-bundle
    COMMAND ${CMAKE_COMMAND} -E echo "The bundle needs CUDA, Google Benchmark and the preset 'bundle'."
    COMMAND ${CMAKE_COMMAND} -E false VERBATIM)
  return()
endif()

# The shared libarchive would bring libxml2 and 31 MB of ICU. From the static one the linker takes only the zip and tar
# readers. The libraries that they need are also sought by soname, as libarchive-dev does not install their links.
# Of the static libcrypto it takes only the digests that digests.cpp calls.
get_target_property(needed wick LINK_LIBRARIES)
list(REMOVE_ITEM needed LibArchive::LibArchive OpenSSL::Crypto)
foreach(name IN ITEMS libarchive.a libbz2.so.1 libcrypto.a liblzma.so.5 libnettle.so.8 libz.so.1 libzstd.so.1)
  find_library(WICK_${name} ${name} REQUIRED)
  list(APPEND needed ${WICK_${name}})
endforeach()
set_target_properties(wick PROPERTIES LINK_LIBRARIES "${needed}")
target_link_options(wick PRIVATE LINKER:--exclude-libs=libarchive.a:libcrypto.a)
target_sources(wick PRIVATE digests.cpp)

get_property(recipes DIRECTORY ${PROJECT_SOURCE_DIR}/recipes PROPERTY BUILDSYSTEM_TARGETS)
# They share one copy of the library, which is most of the size of each.
set(programs tensor_tests ops_tests attention_tests nn_tests optim_tests cuda_tests transforms_tests wick-device
             wick-libraries wick-bench wick-bench-capture wick-bench-loading wick-model ${recipes})
# These need NCCL or Gloo.
foreach(program nccl_tests parallel_tests)
  if(TARGET ${program})
    list(APPEND programs ${program})
  endif()
endforeach()
# Of train_tests, only these run on a GPU. A program of their own would take more room.
if(TARGET parallel_tests)
  set(runs_on_ranks ${PROJECT_SOURCE_DIR}/tests/train/ranks_test.cpp)
  target_sources(parallel_tests PRIVATE ${runs_on_ranks})
  set_property(SOURCE ${runs_on_ranks} TARGET_DIRECTORY parallel_tests
               PROPERTY COMPILE_DEFINITIONS WICK_HAS_NCCL=$<BOOL:${WICK_HAS_NCCL}>)
endif()
# The tests share one copy of GoogleTest too. It comes first on their link lines, so they take nothing from the archives.
add_library(wick-gtest SHARED ../support/main.cpp)
target_link_libraries(wick-gtest PRIVATE
  -Wl,--whole-archive $<TARGET_FILE:GTest::gmock> $<TARGET_FILE:GTest::gtest> -Wl,--no-whole-archive GTest::gmock)
foreach(program IN LISTS programs)
  get_target_property(needed ${program} LINK_LIBRARIES)
  if(test_main IN_LIST needed)
    set_target_properties(${program} PROPERTIES LINK_LIBRARIES "wick-gtest;${needed}")
  endif()
endforeach()
set_target_properties(wick wick-gtest ${programs} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
# The old kind of search path also serves the libraries' own needs, and comes before LD_LIBRARY_PATH.
set_property(TARGET wick wick-gtest ${programs} APPEND PROPERTY LINK_OPTIONS LINKER:--disable-new-dtags)

set(WICK_BUNDLE_PROGRAMS "" CACHE STRING "The programs in the bundle, between spaces; empty for all")
separate_arguments(chosen UNIX_COMMAND "${WICK_BUNDLE_PROGRAMS}")
foreach(program IN LISTS chosen)
  if(NOT program IN_LIST programs)
    list(JOIN programs " " programs)
    message(FATAL_ERROR "The bundle has no program ${program}; choose from ${programs}")
  endif()
endforeach()
if(chosen)
  # Every run begins with wick-device.
  set(programs ${chosen} wick-device)
  list(REMOVE_DUPLICATES programs)
endif()

set(in_bundle COMPONENT bundle EXCLUDE_FROM_ALL)
install(TARGETS wick wick-gtest ${programs} RUNTIME_DEPENDENCY_SET libraries
        RUNTIME DESTINATION bin ${in_bundle} LIBRARY DESTINATION lib NAMELINK_SKIP ${in_bundle})
install(RUNTIME_DEPENDENCY_SET libraries DESTINATION lib ${in_bundle}
        PRE_EXCLUDE_REGEXES "^lib(c|m|mvec|dl|rt|pthread)\\.so" "^ld-linux")
# It takes CUPTI from the host.
if(TARGET wick-kernel-log)
  install(TARGETS wick-kernel-log LIBRARY DESTINATION lib ${in_bundle})
  list(APPEND programs wick-kernel-log)
endif()
install(FILES benchmarks.py comparisons.py host.py jobs.py run.py session.py stages.py suites.py
        DESTINATION . ${in_bundle})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/bench DESTINATION . ${in_bundle}
        FILES_MATCHING PATTERN *.py PATTERN kernels EXCLUDE PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ../fixtures/data DESTINATION tests/fixtures ${in_bundle})

set(folder ${PROJECT_BINARY_DIR}/wick-gpu-bundle)
add_custom_target(gpu-bundle
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --component bundle --prefix ${folder} --strip
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${folder} -DOBJDUMP=${CMAKE_OBJDUMP} -DVERSION=${PROJECT_VERSION}
          -DCUDA=${CUDAToolkit_VERSION_MAJOR} -P ${CMAKE_CURRENT_SOURCE_DIR}/seal.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
add_dependencies(gpu-bundle wick-gtest ${programs})
