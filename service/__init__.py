"""The HTTP service. Private: use it through `attnserve serve` or `attnserve.create_app`."""
