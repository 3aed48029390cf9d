# The target `package`, which makes one Debian package of all that is installed.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Wick project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "C++20 library and programs that train convolutional networks")
set(CPACK_PACKAGE_DESCRIPTION [[
Wick has tensors, autograd, layers, optimisers, data loading and data-parallel
training, with PyTorch's names and numbers. This package holds the library, its
headers and CMake files, the wick tool, the training recipes and the manual.]])
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
# Whatever the umask of whoever builds it.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, dataset-fashion-mnist, g++")
# Depends is read off the binaries. NVIDIA's libraries are loaded at first use, so they are not in it.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(BUILD_SHARED_LIBS)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
endif()
set(recommended "")
if(WICK_HAS_CURL)
  list(APPEND recommended ca-certificates)
endif()
# These are loaded at first use too.
if(WICK_HAS_HEIF)
  list(APPEND recommended libheif1)
endif()
if(WICK_HAS_TIFF)
  list(APPEND recommended libtiff6)
endif()
list(JOIN recommended ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS)

include(CPack)
