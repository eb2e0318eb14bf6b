#pragma once

/// The f32 GFLOP/s of `threads` cores that do nothing but their widest FMAs, over a few milliseconds.
double measure_fma_peak(int threads);
