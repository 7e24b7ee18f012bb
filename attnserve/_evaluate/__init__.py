"""Scoring a model, its explanations, and the report."""
