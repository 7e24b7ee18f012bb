"""From text to a network's inputs, for training and serving alike."""
