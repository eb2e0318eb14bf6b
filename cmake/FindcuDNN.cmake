# Finds cuDNN and defines cuDNN::cuDNN. It looks in cuDNN_ROOT, beside the CUDA Toolkit, in the system's folders, and
# in the Python package nvidia-cudnn-cu13, whose library has only a versioned name.

macro(ebb_find_cudnn_library)
  find_library(cuDNN_LIBRARY NAMES cudnn libcudnn.so.9 NAMES_PER_DIR HINTS ${ARGN} PATH_SUFFIXES lib)
endmacro()

ebb_find_cudnn_library(${CUDAToolkit_LIBRARY_DIR})
if(NOT cuDNN_LIBRARY)
  execute_process(COMMAND python3 -c "import nvidia.cudnn as package; print(*package.__path__, sep=';')"
                  OUTPUT_VARIABLE cuDNN_PYTHON_DIRS OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  ebb_find_cudnn_library(${cuDNN_PYTHON_DIRS})
endif()
if(cuDNN_LIBRARY)
  cmake_path(GET cuDNN_LIBRARY PARENT_PATH cuDNN_LIBRARY_DIR)
  find_path(cuDNN_INCLUDE_DIR cudnn.h HINTS ${cuDNN_LIBRARY_DIR}/../include ${CUDAToolkit_INCLUDE_DIRS})
endif()

if(cuDNN_INCLUDE_DIR AND EXISTS ${cuDNN_INCLUDE_DIR}/cudnn_version.h)
  file(STRINGS ${cuDNN_INCLUDE_DIR}/cudnn_version.h cuDNN_VERSION REGEX "^#define CUDNN_(MAJOR|MINOR|PATCHLEVEL) ")
  list(TRANSFORM cuDNN_VERSION REPLACE ".* " "")
  list(JOIN cuDNN_VERSION "." cuDNN_VERSION)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(cuDNN REQUIRED_VARS cuDNN_LIBRARY cuDNN_INCLUDE_DIR cuDNN_VERSION
                                  VERSION_VAR cuDNN_VERSION)

if(cuDNN_FOUND AND NOT TARGET cuDNN::cuDNN)
  add_library(cuDNN::cuDNN SHARED IMPORTED)
  set_target_properties(cuDNN::cuDNN PROPERTIES IMPORTED_LOCATION ${cuDNN_LIBRARY}
                                                INTERFACE_INCLUDE_DIRECTORIES ${cuDNN_INCLUDE_DIR})
endif()
