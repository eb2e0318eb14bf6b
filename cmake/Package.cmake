# `cpack` in the build folder makes a Debian package of what is installed.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Ebb project")
set(CPACK_DEBIAN_PACKAGE_NAME libebb-dev)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "zlib1g-dev, libzip-dev, libcsv-dev, libstb-dev, libutf8proc-dev, libexif-dev, \
libgif-dev, libjpeg-dev, libpng-dev, libtiff-dev, libwebp-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "libopenblas-dev, liblapacke-dev, libhdf5-dev, libcurl4-openssl-dev, libarchive-dev, libssl-dev, libopenmpi-dev, \
libpcre2-dev, ocl-icd-opencl-dev, opencl-clhpp-headers, libclblast-dev")
include(CPack)
