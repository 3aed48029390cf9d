wick_add_tests(cli check_test.cpp files_test.cpp predict_test.cpp ../recipes/process.cpp)
target_link_libraries(cli_tests PRIVATE nlohmann_json::nlohmann_json)
set_property(SOURCE check_test.cpp files_test.cpp predict_test.cpp
             PROPERTY COMPILE_DEFINITIONS WICK_TOOL="$<TARGET_FILE:wick-cli>")
target_sources(cli_tests PRIVATE eval_test.cpp)
set_property(SOURCE eval_test.cpp PROPERTY COMPILE_DEFINITIONS WICK_TOOL="$<TARGET_FILE:wick-cli>")
add_dependencies(cli_tests wick-cli)

wick_add_tests(cli_train train_test.cpp ../recipes/process.cpp)
target_link_libraries(cli_train_tests PRIVATE nlohmann_json::nlohmann_json)
set_property(SOURCE train_test.cpp PROPERTY COMPILE_DEFINITIONS WICK_TOOL="$<TARGET_FILE:wick-cli>"
                                                                WICK_HAS_GLOO=$<BOOL:${WICK_HAS_GLOO}>)
add_dependencies(cli_train_tests wick-cli)
