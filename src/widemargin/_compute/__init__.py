"""The Numba wrapper, SIMD vectors, threads and scratch memory."""
