"""`train` and `audit`: from a user's data and options to the training in `models/`."""
