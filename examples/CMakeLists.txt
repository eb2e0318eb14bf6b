find_package(CLI11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(stb REQUIRED IMPORTED_TARGET stb)

ebb_add_program(xor xor.cpp LINK ebb::ebb)
ebb_add_program(mnist mnist.cpp images.cpp progress.cpp LINK ebb::ebb CLI11::CLI11 PkgConfig::stb)
