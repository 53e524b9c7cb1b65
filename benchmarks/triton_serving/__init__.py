"""The Triton kernels of serving libraries, timed as the default hook compiles them."""
