wick_add_tests(base utf8_test.cpp)
