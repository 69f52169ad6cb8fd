"""The execution of kernels: compiled or interpreted, in SIMD vectors, and on threads.

A kernel is a Python function that Numba can compile, with bit-identical results either way. A step is a function that
kernels call. A job is one stage of a computation, split into parts that worker threads execute. A lane is one element
of a SIMD vector.

| Module               | Purpose                                                                        |
| -------------------- | ------------------------------------------------------------------------------ |
| `jit`                | the decorators, and the decision to compile or interpret a call                |
| `simd`, `bits`       | vector operations and scalar intrinsics, defined in plain Python               |
| `lowering`           | the same operations as LLVM instructions                                       |
| `power`, `selection` | vectorized powers and quickselect, for use in kernels                          |
| `arrays`             | the array type, the memory layouts that kernels expect, and integer casts      |
| `compiler`           | the interface to Numba, which is imported when a kernel first needs it         |
| `numba_private`      | every use of Numba's private API                                               |
| `cache`              | compiled kernels on disk, keyed by the hash of their code from `fingerprint`   |
| `jobs`               | worker threads, progress reports and Ctrl-C                                    |
| `reductions`         | NumPy passes over a matrix, in chunks of rows on threads                       |
| `sorting`            | stable sorts of words and of byte strings, on threads                          |
| `pages`              | the page faults of a new array, on threads                                     |
| `deferred`           | a value that is computed on first use                                          |
| `blas`               | the limit on BLAS threads inside a job                                         |
| `resources`          | the CPU count and the available memory, within cgroup limits                   |
| `files`              | atomic writes of one or several files                                          |
"""
