target_sources(wick PRIVATE parser.cpp suggest.cpp)
target_link_libraries(wick PRIVATE CLI11::CLI11)
