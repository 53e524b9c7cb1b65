"""Mosaic TPU: vector layouts and scratch tilings, given to libtpu as pins."""
