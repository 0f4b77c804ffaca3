"""Runtimes that execute a model's network."""
