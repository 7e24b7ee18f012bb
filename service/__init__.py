"""The HTTP service. Private: use it through `attnserve serve`."""
