"""Modules, layouts and Problems to feed the engine, with no compiler needed."""
