"""Answers told in the kernel author's terms: conflicts, fixes, checks, prices and views."""
