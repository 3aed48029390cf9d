wick_public_headers(contents.h file.h)
target_sources(wick PRIVATE
  checkpoint_format.cpp file.cpp file_format.cpp flatten.cpp npy.cpp pickle.cpp pickle_objects.cpp safetensors.cpp
  safetensors_header.cpp selection.cpp stored_type.cpp torch_read.cpp torch_storages.cpp torch_write.cpp)
