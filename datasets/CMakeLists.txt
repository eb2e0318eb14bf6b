target_sources(ebb PRIVATE
  idx.cpp
  loader.cpp
  mnist.cpp
)

find_package(ZLIB REQUIRED GLOBAL)
target_link_libraries(ebb PRIVATE ZLIB::ZLIB)
