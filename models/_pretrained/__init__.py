"""Choosing, fetching and checking a pretrained base. Only this package imports transformers."""
