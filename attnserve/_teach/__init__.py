"""Changing a trained model in seconds, by fitting only its heads. It needs no torch."""
