file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${WICK_INTERNAL_INCLUDE}/wick/cli SYMBOLIC)

# The library has already taken the target name `wick`.
add_executable(wick-cli check.cpp check_photos.cpp convert.cpp findings.cpp info.cpp inspect.cpp launch.cpp main.cpp
                        models.cpp predict.cpp text.cpp weight_file.cpp)
target_sources(wick-cli PRIVATE export.cpp)
target_sources(wick-cli PRIVATE find_copies.cpp)
target_sources(wick-cli PRIVATE train/features.cpp train/plan.cpp train/time_left.cpp train/train.cpp)
target_sources(wick-cli PRIVATE classify_files.cpp eval.cpp predictions_csv.cpp serving.cpp unseen_images.cpp)
set_target_properties(wick-cli PROPERTIES OUTPUT_NAME wick UNITY_BUILD ${WICK_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(wick-cli BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE})
target_link_libraries(wick-cli PRIVATE wick::wick fmt::fmt)
# The time goes into the library, so optimising the tool would only slow its build.
target_compile_options(wick-cli PRIVATE -O0 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
