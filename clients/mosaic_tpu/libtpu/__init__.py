"""Compiles TPU kernels with no TPU, in a child process, and reads the compiler's schedules."""
