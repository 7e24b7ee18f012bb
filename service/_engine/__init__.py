"""Admission, batching, inference and rendering. It knows nothing of HTTP."""
