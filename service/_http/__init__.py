"""What every request passes: its connection, id, key, deadline and error shape."""
