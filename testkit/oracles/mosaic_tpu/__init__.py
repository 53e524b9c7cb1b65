"""What stands in for libtpu: Mosaic's open layout passes, and recordings of libtpu itself."""
