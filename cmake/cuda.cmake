# Finds CUDA 12.4 or later and cuDNN 9, and sets WICK_HAS_CUDA; then NCCL, and WICK_HAS_NCCL.
# Without them the build goes on, and says why.

set(WICK_CUDA_ARCHITECTURES "80;90" CACHE STRING "GPUs to compile for, oldest first; newer ones use PTX")

# Sets WICK_NAME_INCLUDE and WICK_NAME_LIBRARY. Many GPU hosts have these libraries only where pip put them, under
# their versioned names.
function(wick_find_nvidia_library name version)
  string(TOUPPER ${name} variable)
  execute_process(
    COMMAND python3 -c "import nvidia.${name} as package; print(*package.__path__, sep=';', end='')"
    OUTPUT_VARIABLE from_pip ERROR_QUIET)
  find_path(WICK_${variable}_INCLUDE ${name}.h HINTS ${CUDAToolkit_INCLUDE_DIRS} PATHS ${from_pip} PATH_SUFFIXES include)
  find_library(WICK_${variable}_LIBRARY lib${name}.so.${version}
    HINTS ${CUDAToolkit_LIBRARY_DIR} PATHS ${from_pip} PATH_SUFFIXES lib)
endfunction()

# These libraries are not linked, but loaded at first use. Their folders still go on the programs' search path.
# An installed Wick may go to another machine, so it keeps them only if asked to.
function(wick_loads_later)
  foreach(library IN LISTS ARGN)
    get_filename_component(folder ${library} DIRECTORY)
    target_link_directories(wick PUBLIC $<BUILD_INTERFACE:${folder}>)
    if(CMAKE_INSTALL_RPATH_USE_LINK_PATH)
      target_link_directories(wick INTERFACE $<INSTALL_INTERFACE:${folder}>)
    endif()
  endforeach()
endfunction()

# Each nvcc refuses compilers that are newer than itself, and enable_language() would then end the configuration.
function(wick_try_host_compiler refusal)
  if(CMAKE_CUDA_COMPILER_LOADED OR CMAKE_CUDA_COMPILER OR CMAKE_CUDA_HOST_COMPILER OR DEFINED ENV{CUDAHOSTCXX})
    return()
  endif()
  separate_arguments(flags UNIX_COMMAND "$ENV{CUDAFLAGS} ${CMAKE_CUDA_FLAGS}")
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${flags} -E -x cu /dev/null
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE errors)
  if(NOT status EQUAL 0)
    set(${refusal} "\n${errors}" PARENT_SCOPE)
  endif()
endfunction()

function(wick_find_cuda problem)
  if(NOT WICK_CUDA)
    set(${problem} "WICK_CUDA=OFF" PARENT_SCOPE)
    return()
  endif()
  find_package(CUDAToolkit QUIET)
  if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
    set(${problem} "nvcc was not found: put it on PATH, or set CUDAToolkit_ROOT" PARENT_SCOPE)
    return()
  elseif(CUDAToolkit_VERSION VERSION_LESS 12.4)
    set(${problem} "found CUDA ${CUDAToolkit_VERSION}, but 12.4 or later is needed" PARENT_SCOPE)
    return()
  elseif(CUDAToolkit_VERSION VERSION_LESS 13 AND WICK_TESTS AND NOT WICK_TEST_ON_GPU)
    set(${problem} "the tests' emulator needs CUDA 13: with ${CUDAToolkit_VERSION}, set WICK_TEST_ON_GPU=ON" PARENT_SCOPE)
    return()
  endif()

  wick_try_host_compiler(refusal)
  if(refusal)
    set(${problem} "set CMAKE_CUDA_HOST_COMPILER, since nvcc ${CUDAToolkit_VERSION} says: ${refusal}" PARENT_SCOPE)
    return()
  endif()

  wick_find_nvidia_library(cudnn 9)
  if(NOT WICK_CUDNN_INCLUDE OR NOT WICK_CUDNN_LIBRARY)
    set(${problem} "cuDNN 9 was not found: install it, or set WICK_CUDNN_INCLUDE and WICK_CUDNN_LIBRARY" PARENT_SCOPE)
  elseif(NOT TARGET CUDA::cublasLt)
    set(${problem} "cuBLASLt was not found" PARENT_SCOPE)
  endif()
endfunction()

function(wick_find_nccl problem)
  if(NOT WICK_NCCL)
    set(${problem} "WICK_NCCL=OFF" PARENT_SCOPE)
    return()
  elseif(NOT WICK_HAS_CUDA)
    set(${problem} "CUDA is off" PARENT_SCOPE)
    return()
  endif()
  wick_find_nvidia_library(nccl 2)
  if(NOT WICK_NCCL_INCLUDE OR NOT WICK_NCCL_LIBRARY)
    set(${problem} "not found: install it, or set WICK_NCCL_INCLUDE and WICK_NCCL_LIBRARY" PARENT_SCOPE)
    return()
  endif()
  # The release in PyTorch's wheels for CUDA 12.4.
  file(STRINGS ${WICK_NCCL_INCLUDE}/nccl.h definition REGEX "define NCCL_VERSION_CODE")
  string(REGEX MATCH "[0-9]+" version "${definition}")
  if(version LESS 22100)
    set(${problem} "${WICK_NCCL_INCLUDE}/nccl.h is older than 2.21" PARENT_SCOPE)
  endif()
endfunction()

wick_find_cuda(cuda_problem)
if(cuda_problem)
  set(WICK_HAS_CUDA OFF)
  message(STATUS "Wick: CUDA off (${cuda_problem})")
else()
  set(WICK_HAS_CUDA ON)
  find_package(CUDAToolkit QUIET)
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  enable_language(CUDA)
  # Only now, since CMake 3.22 tries the compiler by linking a program.
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  # Only now, or a parent project that enables CUDA later would be left without a default.
  set(CMAKE_CUDA_ARCHITECTURES OFF)

  # The kernels use nothing that newer cards add, so one PTX serves all, and the front end runs once.
  list(GET WICK_CUDA_ARCHITECTURES 0 WICK_OLDEST_CUDA_ARCHITECTURE)
  list(TRANSFORM WICK_CUDA_ARCHITECTURES PREPEND sm_ OUTPUT_VARIABLE cards)
  list(JOIN cards , cards)
  set(ptx compute_${WICK_OLDEST_CUDA_ARCHITECTURE})
  # CMake 3.25 cannot set CUDA_STANDARD to 20. A register spill is a warning, so it stops a build with WICK_WERROR.
  set(nvcc_flags -std=c++20 -arch=${ptx} -code=${cards},${ptx} -Xptxas=--warn-on-spills)
  # The kernels would otherwise be nearly half of the library.
  if(CUDAToolkit_VERSION VERSION_LESS 12.8)
    list(APPEND nvcc_flags -Xfatbin=-compress-all)
  else()
    list(APPEND nvcc_flags --compress-mode=size)
  endif()
  if(WICK_WERROR)
    list(APPEND nvcc_flags --Werror=all-warnings)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
  message(STATUS "Wick: CUDA on (${CUDAToolkit_VERSION}, ${cards} and PTX, ${WICK_CUDNN_LIBRARY})")
endif()
add_compile_definitions(WICK_HAS_CUDA=$<BOOL:${WICK_HAS_CUDA}>)

wick_find_nccl(nccl_problem)
if(nccl_problem)
  set(WICK_HAS_NCCL OFF)
  message(STATUS "Wick: NCCL off (${nccl_problem}); a job on GPUs has one process")
else()
  set(WICK_HAS_NCCL ON)
  message(STATUS "Wick: NCCL on (${WICK_NCCL_LIBRARY})")
endif()
