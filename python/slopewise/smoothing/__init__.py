"""Sums and penalty blocks become coefficients."""
