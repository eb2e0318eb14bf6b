find_package(CLI11 REQUIRED)

# The examples spend their time in the library, and CLI11 is slow to optimize.
add_compile_options(-O0)

set(gpu_backends $<TARGET_NAME_IF_EXISTS:ebb::cuda> $<TARGET_NAME_IF_EXISTS:ebb::opencl>)

ebb_add_program(xor xor.cpp LINK ebb::ebb)
ebb_add_program(streaming streaming.cpp LINK ebb::ebb)
ebb_add_program(cartpole cartpole.cpp LINK ebb::ebb)
ebb_add_program(custom_op custom_op.cpp LINK ebb::ebb)

add_library(example_support STATIC training.cpp)
ebb_set_flags(example_support)
target_link_libraries(example_support PUBLIC ebb::train CLI11::CLI11)
ebb_precompile_standard_headers(example_support <CLI/CLI.hpp>)

function(ebb_add_example name)
  ebb_add_program(${name} ${name}.cpp LINK example_support ${gpu_backends})
  target_precompile_headers(${name} REUSE_FROM example_support)
endfunction()

ebb_add_example(char_rnn)
ebb_add_example(vae)
if(TARGET ebb::ml)
  ebb_add_example(clusters)
  target_link_libraries(clusters PRIVATE ebb::ml)
endif()
ebb_add_example(image_classifier)
target_link_libraries(image_classifier PRIVATE ebb::onnx)
ebb_add_example(onnx_model)
target_link_libraries(onnx_model PRIVATE ebb::onnx)
ebb_add_example(tabular)
if(TARGET ebb::download)
  ebb_add_example(sentiment)
  target_link_libraries(sentiment PRIVATE ebb::download)
endif()
if(TARGET ebb::download AND TARGET ebb::models)
  find_package(nlohmann_json 3 REQUIRED)
  foreach(name generate finetune embed)
    ebb_add_example(${name})
    target_link_libraries(${name} PRIVATE ebb::models ebb::download nlohmann_json::nlohmann_json)
  endforeach()
endif()

# Apart from its program, so that the tests can link it with the emulated GPU too.
add_library(mnist_code OBJECT mnist.cpp $<IF:$<TARGET_EXISTS:ebb::mpi>,mpi_team.cpp,lone_team.cpp>)
ebb_set_flags(mnist_code)
target_link_libraries(mnist_code PUBLIC example_support ebb::onnx $<TARGET_NAME_IF_EXISTS:ebb::mpi>)
target_precompile_headers(mnist_code REUSE_FROM example_support)
ebb_add_program(mnist LINK mnist_code ${gpu_backends})

# For scripts/gpu-pack, which has no room for MPI or ONNX.
ebb_add_program(lone_mnist EXCLUDE_FROM_ALL mnist.cpp lone_team.cpp LINK example_support ${gpu_backends})
target_compile_definitions(lone_mnist PRIVATE EBB_WITHOUT_ONNX)
target_link_options(lone_mnist PRIVATE LINKER:--gc-sections)
