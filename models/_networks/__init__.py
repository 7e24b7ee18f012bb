"""The torch modules. They know nothing of training, files or texts."""
