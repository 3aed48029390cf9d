# Configures Wick on a system that it does not serve, and expects the complaint.
function(wick_test_refusal name complaint pretence)
  add_test(NAME Configuring.Refuses${name}
           COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR} -B ${CMAKE_CURRENT_BINARY_DIR}/${name} -DWICK_CUDA=OFF
                   -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DPRETEND=${pretence} ${ARGN}
                   -DCMAKE_PROJECT_wick_INCLUDE=${CMAKE_CURRENT_SOURCE_DIR}/pretend.cmake)
  set_tests_properties(Configuring.Refuses${name} PROPERTIES PASS_REGULAR_EXPRESSION "CMake Error.*Wick needs ${complaint}")
endfunction()

wick_test_refusal(MacOS Linux CMAKE_SYSTEM_NAME=Darwin)
wick_test_refusal(32Bits "a 64-bit" CMAKE_SIZEOF_VOID_P=4)
wick_test_refusal(BigEndian "a 64-bit, little-endian" CMAKE_CXX_BYTE_ORDER=BIG_ENDIAN)
wick_test_refusal(Gcc10 "GCC 11 or later, but found 10.5" "CMAKE_CXX_COMPILER_ID=GNU CMAKE_CXX_COMPILER_VERSION=10.5")

include(CMakePackageConfigHelpers)
set(old_fmt ${CMAKE_CURRENT_BINARY_DIR}/old-fmt)
file(WRITE ${old_fmt}/fmtConfig.cmake "")
write_basic_package_version_file(${old_fmt}/fmtConfigVersion.cmake VERSION 7.1.3 COMPATIBILITY AnyNewerVersion)
wick_test_refusal(Fmt7 "fmt 8 or later, but found 7.1.3" "" -Dfmt_DIR=${old_fmt})

set(old_gloo ${CMAKE_CURRENT_BINARY_DIR}/old-gloo)
file(WRITE ${old_gloo}/gloo/transport/tcp/pair.h "  bool write(Op& op);\n")
wick_test_refusal(OldGloo "" "" -DWICK_GLOO_INCLUDE=${old_gloo} -DPKG_CONFIG_EXECUTABLE=${PKG_CONFIG_EXECUTABLE})
set_tests_properties(Configuring.RefusesOldGloo PROPERTIES PASS_REGULAR_EXPRESSION "Gloo off .it is older than October 2020")
