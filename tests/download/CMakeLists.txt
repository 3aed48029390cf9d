# Every server in these tests is their own, on the loopback interface.
if(WICK_HAS_CURL)
  wick_add_tests(download download_test.cpp standard_sets_test.cpp web_server.cpp)
  target_link_libraries(download_tests PRIVATE set_files OpenSSL::SSL)
else()
  wick_add_tests(download no_curl_test.cpp)
endif()
