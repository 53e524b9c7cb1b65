"""Results that are kept, and served again for any copy of the same kernel."""
