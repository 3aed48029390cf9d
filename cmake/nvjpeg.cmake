# Finds nvJPEG, and sets WICK_HAS_NVJPEG. Without it the build goes on, and says why.

function(wick_find_nvjpeg problem)
  if(NOT WICK_NVJPEG)
    set(${problem} "WICK_NVJPEG=OFF" PARENT_SCOPE)
    return()
  elseif(NOT WICK_HAS_CUDA)
    set(${problem} "CUDA is off" PARENT_SCOPE)
    return()
  endif()
  # Since CUDA 13, NVIDIA's packages share one folder. scripts/install.sh puts the package under .venv.
  string(REPLACE cu12 nvjpeg folder cu${CUDAToolkit_VERSION_MAJOR})
  wick_find_nvidia_library(nvjpeg ${CUDAToolkit_VERSION_MAJOR} ${folder} ${PROJECT_SOURCE_DIR}/.venv/nvjpeg/nvidia)
  if(NOT WICK_NVJPEG_INCLUDE OR NOT WICK_NVJPEG_LIBRARY)
    set(${problem} "not found: run scripts/install.sh nvjpeg, or set WICK_NVJPEG_INCLUDE and WICK_NVJPEG_LIBRARY"
        PARENT_SCOPE)
  endif()
endfunction()

# Tells these sources of `target` whether there is nvJPEG, and where its header is. That folder is searched last, since
# pip may have put the headers of another CUDA there.
function(wick_sources_know_nvjpeg target)
  set_property(SOURCE ${ARGN} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_DEFINITIONS
               WICK_HAS_NVJPEG=$<BOOL:${WICK_HAS_NVJPEG}>)
  if(WICK_HAS_NVJPEG)
    set_property(SOURCE ${ARGN} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS
                 -idirafter${WICK_NVJPEG_INCLUDE})
  endif()
endfunction()

wick_find_nvjpeg(nvjpeg_problem)
if(nvjpeg_problem)
  set(WICK_HAS_NVJPEG OFF)
  message(STATUS "Wick: nvJPEG off (${nvjpeg_problem}); the CPU decodes every image")
else()
  set(WICK_HAS_NVJPEG ON)
  message(STATUS "Wick: nvJPEG on (${WICK_NVJPEG_LIBRARY})")
endif()
