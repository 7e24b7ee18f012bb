"""Asking an LLM, for `label --llm` and `serve --llm`."""
