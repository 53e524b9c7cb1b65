"""A compiler's IR to a Problem, and an assignment back to edits of that IR."""
