find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(benchmark REQUIRED)
find_package(hwy REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PkgConfig REQUIRED)
pkg_check_modules(openblas REQUIRED IMPORTED_TARGET openblas)

ebb_add_program(train_step train_step.cpp LINK ebb::ebb $<TARGET_NAME_IF_EXISTS:ebb::cuda>
                CLI11::CLI11 nlohmann_json::nlohmann_json)
target_include_directories(train_step PRIVATE ${PROJECT_SOURCE_DIR})

ebb_add_program(gemm gemm.cpp fma_peak.cpp LINK ebb::tensor benchmark::benchmark PkgConfig::openblas hwy::hwy
                OpenMP::OpenMP_CXX)
target_include_directories(gemm PRIVATE ${PROJECT_SOURCE_DIR})
