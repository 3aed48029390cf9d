# Adds example-NAME, and a test that its output matches the pattern, whose parts follow the name.
# Examples link like any user's program, so they see the public headers alone.
function(wick_add_example name)
  add_executable(example-${name} ${name}.cpp)
  target_link_libraries(example-${name} PRIVATE wick::wick)
  # The time goes into the library.
  target_compile_options(example-${name} PRIVATE -O0)
  string(CONCAT pattern ${ARGN})
  add_test(NAME Examples.${name} COMMAND example-${name})
  # A pattern takes the place of the exit status, so it must reach the end: an error would print after it.
  set_tests_properties(Examples.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${pattern}\n$")
  # oneDNN's threads spin at their barriers, which is slow beside other tests.
  set_tests_properties(Examples.${name} PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1)
endfunction()

wick_add_example(custom_dataset
  "^800 windows to train on, 200 held out\nweights: -1.000 1.081\nlargest held-out error: 0.000")
wick_add_example(custom_model
  "right directions: 100 of 100\nmean error in strength: 0\\.0[0-9]+")
wick_add_example(custom_op
  "^products: tensor.. 1.,  2.,  6., 24...\n"
  "gradient of their sum: tensor..33., 16., 10.,  6...\n"
  "the gradient check passed")
wick_add_example(inference "class 1, with probability 0\\.9[0-9]*")
wick_add_example(unet "mean IoU: 0\\.9[0-9]*\nwrote mask.png")
wick_add_example(vit "^right answers: (19[0-9]|200) of 200")
