wick_add_tests(recipes
  cifar_test.cpp families_test.cpp finetune_test.cpp mnist_test.cpp pbt_test.cpp pets_test.cpp process.cpp
  speedrun_test.cpp)
if(WICK_HAS_GLOO)
  target_sources(recipes_tests PRIVATE ranks_test.cpp)
endif()
target_link_libraries(recipes_tests PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(recipes_tests PRIVATE WICK_MNIST="$<TARGET_FILE:wick-mnist>")
add_dependencies(recipes_tests wick-mnist)

add_library(small_cifar OBJECT small_cifar.cpp)
target_include_directories(small_cifar PRIVATE ${WICK_INTERNAL_INCLUDE} ${PROJECT_SOURCE_DIR})
target_link_libraries(small_cifar PUBLIC wick_under_test)

# small-NAME is the recipe's own object file, with the emulator for a GPU and a CIFAR-10 of ten images. A program that
# links small_recipes finds it as SMALL_NAME.
add_library(small_recipes INTERFACE)
foreach(recipe cifar finetune pbt pets speedrun)
  add_executable(small-${recipe} $<TARGET_OBJECTS:wick-${recipe}>)
  target_link_libraries(small-${recipe} PRIVATE small_cifar)
  set_target_properties(small-${recipe} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  string(TOUPPER ${recipe} name)
  target_compile_definitions(small_recipes INTERFACE SMALL_${name}="$<TARGET_FILE:small-${recipe}>")
  add_dependencies(small_recipes small-${recipe})
endforeach()
target_link_libraries(recipes_tests PRIVATE small_recipes)
