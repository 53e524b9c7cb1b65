"""Triton's final TTGIR, and Gluon before its layouts are resolved."""
