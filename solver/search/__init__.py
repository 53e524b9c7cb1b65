"""Finding the cheapest legal assignment: exact reductions first, then Z3."""
