# How the build and an installed Ebb find the C libraries that need more than one call.

# For a library without a CMake package. Defines the target ebb_<name> if it is there.
function(ebb_find_library name header)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "" "NAMES")
  find_library(EBB_${name}_LIBRARY NAMES ${ARG_NAMES} ${name} ${ARG_UNPARSED_ARGUMENTS})
  find_path(EBB_${name}_INCLUDE_DIR ${header} ${ARG_UNPARSED_ARGUMENTS})
  if(EBB_${name}_LIBRARY AND EBB_${name}_INCLUDE_DIR AND NOT TARGET ebb_${name})
    add_library(ebb_${name} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(ebb_${name} PROPERTIES IMPORTED_LOCATION ${EBB_${name}_LIBRARY}
                                                 INTERFACE_INCLUDE_DIRECTORIES ${EBB_${name}_INCLUDE_DIR})
  endif()
endfunction()

# What ebb::ebb reads its data with. Sets EBB_MISSING_LIBRARIES.
function(ebb_find_data_libraries)
  set(names csv exif gif jpeg png stb tiff utf8proc webp webpdemux)
  set(headers csv.h libexif/exif-data.h gif_lib.h jpeglib.h png.h stb/stb_image.h tiffio.h utf8proc.h webp/decode.h
    webp/demux.h)
  set(missing "")
  foreach(name header IN ZIP_LISTS names headers)
    ebb_find_library(${name} ${header} ${ARGN})
    if(NOT TARGET ebb_${name})
      list(APPEND missing lib${name})
    endif()
  endforeach()
  set(EBB_MISSING_LIBRARIES ${missing} PARENT_SCOPE)
endfunction()

# For $<LINK_LIBRARY:ebb_as_needed,...>: whatever the linker's default, a program loads these only if it calls them.
set(CMAKE_LINK_LIBRARY_USING_ebb_as_needed "LINKER:--push-state,--as-needed" "<LINK_ITEM>" "LINKER:--pop-state"
  CACHE INTERNAL "")
set(CMAKE_LINK_LIBRARY_USING_ebb_as_needed_SUPPORTED TRUE CACHE INTERNAL "")

# CMake's own FindHDF5 would need the C language to be enabled in the user's project.
function(ebb_find_hdf5)
  ebb_find_library(libhdf5 hdf5.h PATH_SUFFIXES hdf5/serial NAMES hdf5_serial hdf5)
endfunction()

function(ebb_find_download_libraries)
  find_package(CURL 7.85 QUIET GLOBAL)
  find_package(LibArchive QUIET GLOBAL)
  find_package(OpenSSL QUIET GLOBAL COMPONENTS Crypto)
  if(CURL_FOUND AND LibArchive_FOUND AND OpenSSL_FOUND)
    set(EBB_HAS_DOWNLOAD_LIBRARIES TRUE PARENT_SCOPE)
  endif()
endfunction()

# CMake's own FindLAPACK knows nothing of the header.
function(ebb_find_lapack)
  ebb_find_library(lapack lapack.h PATH_SUFFIXES openblas NAMES openblas)
endfunction()

# Sets EBB_HAS_MPI. The target MPI::MPI_CXX is no sign of it, since CMake defines that even when MPI is missing.
function(ebb_find_mpi)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET GLOBAL COMPONENTS CXX)
  set(EBB_HAS_MPI ${MPI_CXX_FOUND} PARENT_SCOPE)
endfunction()

# The library of the Python package nvidia-nccl-cu13 has only a versioned name.
function(ebb_find_nccl)
  ebb_find_library(libnccl nccl.h HINTS ${NCCL_ROOT} ${CUDAToolkit_BIN_DIR}/.. PATH_SUFFIXES lib include
                   NAMES nccl libnccl.so.2)
endfunction()

function(ebb_find_opencl)
  ebb_find_library(OpenCL CL/opencl.hpp)
  ebb_find_library(clblast clblast.h)
endfunction()
