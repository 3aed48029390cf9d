wick_public_headers(function.h grad.h gradcheck.h)
target_sources(wick PRIVATE
  bucket_view.cpp engine.cpp function.cpp grad.cpp gradcheck.cpp node.cpp recomputation.cpp remake.cpp tensor_methods.cpp)
