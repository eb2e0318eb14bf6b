include(CMakePackageConfigHelpers)

# The public headers are those at the top of each layer. They include none from its subfolders.
install(FILES ebb.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ebb)
foreach(layer IN LISTS EBB_LAYERS)
  file(GLOB headers CONFIGURE_DEPENDS ${layer}/*.hpp)
  install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ebb/${layer})
endforeach()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ebb)
write_basic_package_version_file(ebb-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT ebb-targets NAMESPACE ebb:: DESTINATION ${package_dir})
install(FILES cmake/ebb-config.cmake cmake/Dependencies.cmake cmake/FindcuDNN.cmake
              ${PROJECT_BINARY_DIR}/ebb-config-version.cmake DESTINATION ${package_dir})
foreach(component cuda download hdf5 linalg ml models mpi nccl onnx opencl train)
  if(TARGET ebb_${component})
    install(EXPORT ebb-${component}-targets NAMESPACE ebb:: DESTINATION ${package_dir})
  endif()
endforeach()
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
endif()
