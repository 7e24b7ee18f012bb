"""Checkpoint to verified model file. Private: use it through `attnserve export`."""
