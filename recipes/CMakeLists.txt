# Recipes link like any user's program, so they see the public headers alone.
foreach(recipe mnist cifar finetune pbt pets speedrun)
  add_executable(wick-${recipe} ${recipe}.cpp)
  target_link_libraries(wick-${recipe} PRIVATE wick::wick)
endforeach()
