"""Tuned kernels, which a reader may skip: tests hold each to its plain definition."""
