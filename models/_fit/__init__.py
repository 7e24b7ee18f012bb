"""The loop that fits one network to one table of rows, in two recipes."""
