#pragma once

/// Keeps the widest FMA units of `threads` cores busy for a few milliseconds, and returns the f32 operations done.
double run_fmas(int threads);
