wick_public_headers(file.h)
target_sources(wick PRIVATE
  archive.cpp atomic_file.cpp cursor.cpp file.cpp input_file.cpp npy.cpp pickle.cpp pickle_objects.cpp safetensors.cpp
  safetensors_header.cpp selection.cpp stored_type.cpp)
target_link_libraries(wick PRIVATE LibArchive::LibArchive ZLIB::ZLIB nlohmann_json::nlohmann_json)
