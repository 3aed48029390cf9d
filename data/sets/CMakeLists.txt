target_sources(wick PRIVATE
  cifar.cpp cifar_batch.cpp csv.cpp find_files.cpp gzip_reader.cpp idx.cpp metadata.cpp mnist.cpp mnist_csv.cpp
  mnist_files.cpp mnist_or_fashion.cpp recoder.cpp set_reader.cpp)
target_include_directories(wick SYSTEM PRIVATE ${WICK_CSV_INCLUDE})
target_link_libraries(wick PRIVATE ${WICK_CSV_LIBRARY})
