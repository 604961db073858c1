"""Compiled code on vector lanes. Every use of numba is in this folder."""
