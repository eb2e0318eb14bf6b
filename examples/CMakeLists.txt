find_package(CLI11 REQUIRED)
find_package(utf8cpp REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(stb REQUIRED IMPORTED_TARGET stb)

ebb_add_program(xor xor.cpp LINK ebb::ebb)
ebb_add_program(custom_op custom_op.cpp LINK ebb::ebb)
ebb_add_program(char_rnn char_rnn.cpp alphabet.cpp LINK ebb::ebb $<TARGET_NAME_IF_EXISTS:ebb::cuda> CLI11::CLI11 utf8cpp)

# Apart from its program, so that the tests can link it with the emulated GPU too.
add_library(mnist_code OBJECT mnist.cpp images.cpp progress.cpp)
ebb_set_flags(mnist_code)
target_link_libraries(mnist_code PUBLIC ebb::ebb PkgConfig::stb PRIVATE CLI11::CLI11)
ebb_add_program(mnist LINK mnist_code $<TARGET_NAME_IF_EXISTS:ebb::cuda>)
