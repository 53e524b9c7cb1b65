"""Layouts as data to draw: who holds each element, and shared memory by bank."""
