"""The listening socket, worker processes and signals."""
