wick_public_headers(graph.h)
target_sources(wick PRIVATE generalize.cpp graph.cpp recorder.cpp)

target_sources(wick PRIVATE
  onnx/builder.cpp onnx/call.cpp onnx/einsum.cpp onnx/elementwise.cpp onnx/export.cpp onnx/file.cpp
  onnx/fold_batch_norm.cpp onnx/layers.cpp onnx/program.cpp onnx/reductions.cpp onnx/resampling.cpp onnx/shapes.cpp
  onnx/tracer.cpp)
