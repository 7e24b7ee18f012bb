"""`train` and `audit`. `pipeline.py` has the steps, in order."""
