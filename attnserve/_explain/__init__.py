"""Explanations in depth: phrases, occlusion and attention matrices."""
