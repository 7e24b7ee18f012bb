"""The commands: thin callers of the library, and all printing."""
