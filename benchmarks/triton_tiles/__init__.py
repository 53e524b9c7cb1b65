"""Choosing among an autotuner's configs: the first call's benchmark, and the fit of its model."""
