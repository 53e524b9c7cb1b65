"""Keeps the order of a kernel's own accesses to global memory when its layouts change.

Threads of a block run in no order but for barriers. A kernel may be right only because one thread
makes two accesses, or because a reduction or a conversion between them happens to hold a barrier.
"""
