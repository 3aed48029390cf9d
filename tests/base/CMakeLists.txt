wick_add_tests(base numbers_test.cpp progress_bar_test.cpp utf8_test.cpp)
