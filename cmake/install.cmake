# What `cmake --install` copies: the library, its public headers, the files for find_package, the programs and the manual.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The links in the build tree would be installed as links, so the headers are taken from the sources.
get_target_property(headers wick WICK_PUBLIC_HEADERS)
foreach(header IN LISTS headers)
  get_filename_component(folder wick/${header} DIRECTORY)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${folder})
endforeach()

# These name files of this machine and header-only packages. wickConfig.cmake finds what a user's link needs.
get_target_property(libraries wick INTERFACE_LINK_LIBRARIES)
if(libraries)
  set_property(TARGET wick PROPERTY INTERFACE_LINK_LIBRARIES "$<BUILD_INTERFACE:${libraries}>")
endif()

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/wick)
get_target_property(WICK_LIBRARY_TYPE wick TYPE)
install(TARGETS wick EXPORT wickTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT wickTargets NAMESPACE wick:: DESTINATION ${config_folder})
# In a folder of their own, since find_package would take them for a package at the top of a build tree.
set(config ${PROJECT_BINARY_DIR}/to-install/wickConfig.cmake)
set(config_version ${PROJECT_BINARY_DIR}/to-install/wickConfigVersion.cmake)
configure_file(cmake/wickConfig.cmake.in ${config} @ONLY)
write_basic_package_version_file(${config_version} COMPATIBILITY AnyNewerVersion)
install(FILES ${config} ${config_version} DESTINATION ${config_folder})

if(WICK_HAS_PARQUET)
  install(TARGETS wick-parquet DESTINATION ${CMAKE_INSTALL_LIBDIR})
  set_property(TARGET wick APPEND PROPERTY INSTALL_RPATH $ORIGIN)
endif()

if(WICK_PROGRAMS)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  get_property(recipes DIRECTORY recipes PROPERTY BUILDSYSTEM_TARGETS)
  install(TARGETS wick-cli ${recipes})
  if(BUILD_SHARED_LIBS OR WICK_HAS_PARQUET)
    set_property(TARGET wick-cli ${recipes} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
  endif()
endif()

# CMAKE_INSTALL_DOCDIR may be a parent project's.
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/wick)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/wick
        PATTERN __pycache__ EXCLUDE PATTERN CMakeLists.txt EXCLUDE)
