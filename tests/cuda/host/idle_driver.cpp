// A libcuda.so.1 that refuses every call, like the toolkit's stub, which NVIDIA's Python packages lack. cuDNN offers
// its engines for attention only if it finds these names. It also hides any real GPU.

#define EBB_REFUSE(name) \
  extern "C" [[gnu::visibility("default")]] int name() { return 34; /* CUDA_ERROR_STUB_LIBRARY */ }

// clang-format off
EBB_REFUSE(cuCtxGetCurrent) EBB_REFUSE(cuCtxGetDevice) EBB_REFUSE(cuCtxGetLimit) EBB_REFUSE(cuCtxPopCurrent)
EBB_REFUSE(cuCtxPushCurrent) EBB_REFUSE(cuDeviceGet) EBB_REFUSE(cuDeviceGetAttribute) EBB_REFUSE(cuDeviceGetCount)
EBB_REFUSE(cuDevicePrimaryCtxRelease) EBB_REFUSE(cuDevicePrimaryCtxReset) EBB_REFUSE(cuDevicePrimaryCtxRetain)
EBB_REFUSE(cuDriverGetVersion) EBB_REFUSE(cuFuncGetAttribute) EBB_REFUSE(cuFuncSetAttribute) EBB_REFUSE(cuGetErrorName)
EBB_REFUSE(cuGetErrorString) EBB_REFUSE(cuInit) EBB_REFUSE(cuKernelGetAttribute) EBB_REFUSE(cuKernelSetAttribute)
EBB_REFUSE(cuLaunchCooperativeKernel) EBB_REFUSE(cuLaunchKernel) EBB_REFUSE(cuLaunchKernelEx)
EBB_REFUSE(cuLibraryGetKernel) EBB_REFUSE(cuLibraryLoadData) EBB_REFUSE(cuLibraryLoadFromFile)
EBB_REFUSE(cuLibraryUnload) EBB_REFUSE(cuLinkAddData) EBB_REFUSE(cuLinkAddData_v2) EBB_REFUSE(cuLinkAddFile_v2)
EBB_REFUSE(cuLinkComplete) EBB_REFUSE(cuLinkCreate) EBB_REFUSE(cuLinkCreate_v2) EBB_REFUSE(cuLinkDestroy)
EBB_REFUSE(cuMemcpyDtoH_v2) EBB_REFUSE(cuModuleGetFunction) EBB_REFUSE(cuModuleGetGlobal_v2)
EBB_REFUSE(cuModuleLoadData) EBB_REFUSE(cuModuleLoadDataEx) EBB_REFUSE(cuModuleLoadFatBinary) EBB_REFUSE(cuModuleUnload)
EBB_REFUSE(cuOccupancyMaxActiveBlocksPerMultiprocessor) EBB_REFUSE(cuOccupancyMaxPotentialClusterSize)
EBB_REFUSE(cuStreamGetCtx) EBB_REFUSE(cuStreamSynchronize) EBB_REFUSE(cuTensorMapEncodeTiled)
    // clang-format on
