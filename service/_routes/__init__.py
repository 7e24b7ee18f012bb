"""One module for each protocol: from a body to a call of the engine, and back to a reply."""
