#pragma once

// How a memory cache tells AddressSanitizer which bytes are free. Clang has the header only with its run-time
// libraries, which a build without sanitizers does not need.

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)(address), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)(address), (void)(bytes))
#endif
