wick_add_tests(weights nn/auxiliary_heads_test.cpp nn/layouts_test.cpp)
if(WICK_PROGRAMS)
  target_sources(recipes_tests PRIVATE recipes/families_test.cpp)
endif()
