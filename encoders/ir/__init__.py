"""MLIR as plain data: from bytes to a Graph, and from edits back to text."""
