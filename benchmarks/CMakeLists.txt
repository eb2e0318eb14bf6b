find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(benchmark REQUIRED)
find_package(hwy REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PkgConfig REQUIRED)
pkg_check_modules(openblas REQUIRED IMPORTED_TARGET openblas)

add_library(fma_peak STATIC fma_peak.cpp)
ebb_set_flags(fma_peak)
target_include_directories(fma_peak PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fma_peak PRIVATE ebb::tensor benchmark::benchmark hwy::hwy OpenMP::OpenMP_CXX)

ebb_add_program(train_step train_step.cpp LINK ebb::ebb $<TARGET_NAME_IF_EXISTS:ebb::cuda> $<TARGET_NAME_IF_EXISTS:ebb::opencl> fma_peak
                CLI11::CLI11 nlohmann_json::nlohmann_json)
target_link_options(train_step PRIVATE LINKER:--gc-sections) # for the size of scripts/gpu-pack

ebb_add_program(layer_step layer_step.cpp LINK ebb::ebb nlohmann_json::nlohmann_json)
target_include_directories(layer_step PRIVATE ${PROJECT_SOURCE_DIR})

ebb_add_program(toolbox toolbox.cpp LINK ebb::ml nlohmann_json::nlohmann_json)
target_include_directories(toolbox PRIVATE ${PROJECT_SOURCE_DIR})

ebb_add_program(gemm gemm.cpp LINK ebb::tensor fma_peak benchmark::benchmark PkgConfig::openblas)
if(TARGET ebb::hdf5)
  ebb_add_program(read_files read_files.cpp LINK ebb::ebb ebb::hdf5)
  target_include_directories(read_files PRIVATE ${PROJECT_SOURCE_DIR})
endif()

ebb_add_program(capture_costs capture_costs.cpp LINK ebb::ebb CLI11::CLI11)
target_include_directories(capture_costs PRIVATE ${PROJECT_SOURCE_DIR})

ebb_add_program(narrow_products narrow_products.cpp LINK ebb::ebb CLI11::CLI11)
target_include_directories(narrow_products PRIVATE ${PROJECT_SOURCE_DIR})

ebb_add_program(operations operations.cpp operation_cases.cpp LINK operation_table nlohmann_json::nlohmann_json)
target_include_directories(operations PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(operations PRIVATE -O0) # a long table, and no hot code

if(TARGET ebb::onnx)
  ebb_add_program(onnx_step onnx_step.cpp LINK ebb::onnx CLI11::CLI11 nlohmann_json::nlohmann_json)
  target_include_directories(onnx_step PRIVATE ${PROJECT_SOURCE_DIR})
  ebb_add_program(onnx_tuning onnx_tuning.cpp LINK ebb::onnx)
  target_include_directories(onnx_tuning PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(onnx_tuning PRIVATE -O0) # it has no hot code
endif()

if(TARGET ebb::models)
  ebb_add_program(language_step language_step.cpp LINK ebb::models CLI11::CLI11 nlohmann_json::nlohmann_json)
  target_include_directories(language_step PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(language_step PRIVATE -O0) # it has no hot code
endif()
