"""Second opinions, independent of tilesat's own models."""
