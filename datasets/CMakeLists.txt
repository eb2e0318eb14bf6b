target_sources(ebb PRIVATE
  cifar.cpp
  csv.cpp
  csv_writer.cpp
  dataset.cpp
  detail/batch_source.cpp
  detail/csv_column.cpp
  detail/csv_content.cpp
  detail/csv_dialect.cpp
  detail/csv_grid.cpp
  detail/csv_guard.cpp
  detail/csv_header.cpp
  detail/csv_numbers.cpp
  detail/csv_times.cpp
  detail/folders.cpp
  detail/prefetcher.cpp
  detail/text_file.cpp
  idx.cpp
  image_writer.cpp
  imdb.cpp
  loader.cpp
  mnist.cpp
  resize.cpp
  text.cpp
  transforms.cpp
)

find_package(ZLIB REQUIRED GLOBAL)
ebb_find_data_libraries(REQUIRED)
target_link_libraries(ebb PRIVATE Threads::Threads ZLIB::ZLIB ebb_csv "$<LINK_LIBRARY:ebb_as_needed,ebb_stb,ebb_utf8proc>")

# A part of ebb::ebb, but a library of its own, so that a program that reads no picture loads none of the decoders.
ebb_add_library(ebb_pictures pictures
  image.cpp
  image_folder.cpp
  pictures/bmp.cpp
  pictures/gif.cpp
  pictures/jpeg.cpp
  pictures/picture.cpp
  pictures/png.cpp
  pictures/pnm.cpp
  pictures/stb.cpp
  pictures/tiff.cpp
  pictures/webp.cpp
)
target_link_libraries(ebb_pictures PUBLIC ebb::tensor PRIVATE
  "$<LINK_LIBRARY:ebb_as_needed,ebb_exif,ebb_gif,ebb_jpeg,ebb_png,ebb_stb,ebb_tiff,ebb_utf8proc,ebb_webpdemux,ebb_webp>")
ebb_merge_sources(ebb_pictures)
target_link_libraries(ebb INTERFACE "$<LINK_LIBRARY:ebb_as_needed,ebb::pictures>")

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
  find_package(nlohmann_json 3 REQUIRED)
  ebb_add_library(ebb_download download COMPONENT download/catalog.cpp download/download.cpp download/hub.cpp
    download/transfer.cpp download/unpack.cpp)
  target_link_libraries(ebb_download PUBLIC ebb::tensor PRIVATE CURL::libcurl LibArchive::LibArchive OpenSSL::Crypto
    $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
  ebb_merge_sources(ebb_download)
else()
  message(STATUS "Ebb: not building ebb::download, which needs libcurl 7.85, libarchive and OpenSSL")
endif()
