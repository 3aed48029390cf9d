# Finds Arrow's Parquet library, and sets WICK_HAS_PARQUET. Without it the build goes on, and says why.

set(WICK_HAS_PARQUET OFF)
if(WICK_PARQUET)
  # Few systems package it, but pip's pyarrow has its headers and its libraries, under their versioned names.
  # scripts/install.sh puts that under .venv.
  set(from_pip ${PROJECT_SOURCE_DIR}/.venv/parquet/pyarrow)
  find_path(WICK_PARQUET_INCLUDE parquet/file_reader.h PATHS ${from_pip}/include)
  foreach(name parquet arrow)
    string(TOUPPER ${name} variable)
    file(GLOB versioned RELATIVE ${from_pip} ${from_pip}/lib${name}.so.*)
    find_library(WICK_${variable}_LIBRARY NAMES ${name} ${versioned} PATHS ${from_pip})
  endforeach()
endif()

if(NOT WICK_PARQUET)
  message(STATUS "Wick: Parquet off (WICK_PARQUET=OFF); such files are refused")
elseif(WICK_PARQUET_INCLUDE AND WICK_PARQUET_LIBRARY AND WICK_ARROW_LIBRARY)
  set(WICK_HAS_PARQUET ON)
  message(STATUS "Wick: Parquet on (${WICK_PARQUET_LIBRARY})")
else()
  message(STATUS "Wick: Parquet off (not found: run scripts/install.sh parquet); such files are refused")
endif()
