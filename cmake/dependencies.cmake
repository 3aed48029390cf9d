# Given the oldest version itself, find_package would refuse a later major version of some of these.
macro(wick_find_package name oldest)
  find_package(${name} REQUIRED NO_MODULE)
  wick_require_version(${name} "${${name}_VERSION}" ${oldest} "It is in ${${name}_DIR}; set ${name}_DIR to use another.")
endmacro()

find_package(OpenMP REQUIRED COMPONENTS CXX)
wick_find_package(fmt 8)
wick_find_package(Eigen3 3.4)
wick_find_package(nlohmann_json 3.10)
find_package(ZLIB REQUIRED)
wick_find_package(CLI11 2.1)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(GIF 5.1 REQUIRED)
find_package(LibArchive REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_path(WICK_CSV_INCLUDE csv.h DOC "libcsv (libcsv-dev)" REQUIRED)
find_library(WICK_CSV_LIBRARY csv DOC "libcsv (libcsv-dev)" REQUIRED)
find_path(WICK_UTF8PROC_INCLUDE utf8proc.h DOC "utf8proc (libutf8proc-dev)" REQUIRED)
find_library(WICK_UTF8PROC_LIBRARY utf8proc DOC "utf8proc (libutf8proc-dev)" REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(WebP REQUIRED QUIET IMPORTED_TARGET libwebp libwebpdemux)
# These two are headers alone, and only some of their releases have CMake files.
find_path(WICK_UTFCPP_INCLUDE utf8.h PATH_SUFFIXES . utf8cpp REQUIRED)
find_path(WICK_PROTOZERO_INCLUDE protozero/pbf_writer.hpp REQUIRED)

# Looks for a library that the option WICK_NAME can turn off, and says what it found. It sets WICK_HAS_NAME,
# WICK_NAME_INCLUDE and WICK_NAME_LIBRARY. Debian's CMake files for oneDNN and Gloo demand packages that we do not need.
# Three more arguments may name a header, a pattern that only a recent enough release has there, and that release.
function(wick_find_optional title header library package consequence)
  string(TOUPPER ${title} name)
  set(found OFF)
  if(WICK_${name})
    find_path(WICK_${name}_INCLUDE ${header})
    find_library(WICK_${name}_LIBRARY ${library})
  endif()
  set(is_recent ON)
  if(WICK_${name} AND WICK_${name}_INCLUDE AND ARGC GREATER 5)
    file(STRINGS ${WICK_${name}_INCLUDE}/${ARGV5} is_recent REGEX "${ARGV6}")
  endif()
  if(NOT WICK_${name})
    message(STATUS "Wick: ${title} off (WICK_${name}=OFF); ${consequence}")
  elseif(NOT is_recent)
    message(STATUS "Wick: ${title} off (it is older than ${ARGV7}: set WICK_${name}_INCLUDE and "
                   "WICK_${name}_LIBRARY to a newer one); ${consequence}")
  elseif(WICK_${name}_INCLUDE AND WICK_${name}_LIBRARY)
    set(found ON)
    message(STATUS "Wick: ${title} on (${WICK_${name}_LIBRARY})")
  else()
    message(STATUS "Wick: ${title} off (not found: install ${package}); ${consequence}")
  endif()
  set(WICK_HAS_${name} ${found} PARENT_SCOPE)
endfunction()

wick_find_optional(oneDNN oneapi/dnnl/dnnl.hpp dnnl libdnnl-dev "Eigen takes its place")
# An older Gloo aborts a rank that writes to a dead one. The change that mended it also made this function virtual.
wick_find_optional(Gloo gloo/context.h gloo libgloo-dev "a job on CPUs has one process"
                   gloo/transport/tcp/pair.h "virtual bool write" "October 2020")
wick_find_optional(curl curl/curl.h curl libcurl4-openssl-dev "nothing can be downloaded")
# Only from 4.5 on does libtiff report a file's errors to its reader, and not to the whole process.
wick_find_optional(TIFF tiffio.h tiff libtiff-dev "TIFF images are refused" tiffio.h TIFFClientOpenExt "libtiff 4.5")
wick_find_optional(HEIF libheif/heif.h heif libheif-dev "HEIC and AVIF images are refused"
                   libheif/heif_version.h "VERSION \"1\\.(1[3-9]|[2-9][0-9])" "libheif 1.13")
