# Most of a short file's time goes to other libraries' headers, so the C++ files of each of these folders are compiled
# as one. They must not share a private name. The CPU's kernels stay apart, as the compiler would inline less in them.
set(folders
  autograd base data/labels data/sets dist dist/cpu dist/cuda dist/data_parallel dist/launcher dist/monitor
  dist/store fetch graph graph/onnx nn nn/models/pretrained ops/cuda optim tensor tensor/io
  train/checkpoint train/logs train/logs/report
  train/metrics)

set_target_properties(wick PROPERTIES UNITY_BUILD ${WICK_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
get_target_property(sources wick SOURCES)
foreach(folder IN LISTS folders)
  string(REPLACE / _ group ${folder})
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH parent)
    if(parent STREQUAL "${PROJECT_SOURCE_DIR}/${folder}" AND source MATCHES "\\.cpp$")
      set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
    endif()
  endforeach()
endforeach()
# This code spends its time in the ops, files and libraries that it calls, so it is compiled for size.
set(cold ${sources})
list(FILTER cold INCLUDE REGEX "/(nn/models/[a-z0-9_]+|train/onnx|train/population/[a-z_]+|transforms/serialization)\\.cpp$")
foreach(group dist_launcher dist_monitor fetch graph_onnx nn_models_pretrained train_checkpoint train_logs
              train_logs_report)
  list(APPEND cold ${PROJECT_BINARY_DIR}/CMakeFiles/wick.dir/Unity/unity_${group}_cxx.cxx)
endforeach()
set_property(SOURCE ${cold} APPEND PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-Os>)
# GCC takes an included file for a header, in which a class may have no member of a private type.
target_compile_options(wick PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
