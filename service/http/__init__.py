"""The REST interface. It never parses or prints MLIR: workers do."""
