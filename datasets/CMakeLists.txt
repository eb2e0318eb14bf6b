target_sources(ebb PRIVATE
  cifar.cpp
  csv.cpp
  csv_writer.cpp
  dataset.cpp
  detail/batch_source.cpp
  detail/csv_content.cpp
  detail/csv_grid.cpp
  detail/csv_header.cpp
  detail/csv_numbers.cpp
  detail/decode.cpp
  detail/folders.cpp
  detail/prefetcher.cpp
  idx.cpp
  image.cpp
  image_folder.cpp
  imdb.cpp
  loader.cpp
  mnist.cpp
  resize.cpp
  text.cpp
  transforms.cpp
)

find_package(ZLIB REQUIRED GLOBAL)
ebb_find_library(csv csv.h REQUIRED)
ebb_find_library(stb stb/stb_image.h REQUIRED)
ebb_find_library(utf8proc utf8proc.h REQUIRED)
target_link_libraries(ebb PRIVATE Threads::Threads ZLIB::ZLIB ebb_csv ebb_stb ebb_utf8proc)

# These two are built wherever their libraries are found.
ebb_find_hdf5()
if(TARGET ebb_libhdf5)
  ebb_add_library(ebb_hdf5 hdf5 COMPONENT hdf5.cpp)
  target_link_libraries(ebb_hdf5 PUBLIC ebb::tensor PRIVATE ebb_libhdf5)
else()
  message(STATUS "Ebb: not building ebb::hdf5, which needs libhdf5")
endif()

ebb_find_download_libraries()
if(EBB_HAS_DOWNLOAD_LIBRARIES)
  ebb_add_library(ebb_download download COMPONENT download/catalog.cpp download/download.cpp download/unpack.cpp)
  target_link_libraries(ebb_download PUBLIC ebb::tensor PRIVATE CURL::libcurl LibArchive::LibArchive OpenSSL::Crypto)
else()
  message(STATUS "Ebb: not building ebb::download, which needs libcurl 7.85, libarchive and OpenSSL")
endif()
