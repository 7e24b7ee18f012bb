"""One module for each command. They import torch and FastAPI late, or not at all."""
