"""Networks and training. Private: use them through `attnserve train`."""
