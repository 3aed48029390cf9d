wick_public_headers(error.h)
target_sources(wick PRIVATE
  argument_parser.cpp atomic_file.cpp checksum.cpp cursor.cpp deferred.cpp did_you_mean.cpp error.cpp file_lock.cpp
  input_file.cpp progress_bar.cpp trace.cpp utf8.cpp)
target_include_directories(wick SYSTEM PRIVATE ${WICK_UTFCPP_INCLUDE})
target_link_libraries(wick PRIVATE CLI11::CLI11 OpenSSL::Crypto ${CMAKE_DL_LIBS})
