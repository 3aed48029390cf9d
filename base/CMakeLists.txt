wick_public_headers(error.h)
target_sources(wick PRIVATE
  argument_parser.cpp atomic_file.cpp checksum.cpp cursor.cpp error.cpp file_lock.cpp input_file.cpp suggest.cpp trace.cpp
  utf8.cpp)
target_link_libraries(wick PRIVATE CLI11::CLI11 OpenSSL::Crypto)
