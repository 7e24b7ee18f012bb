"""Classifying every row of a file."""
