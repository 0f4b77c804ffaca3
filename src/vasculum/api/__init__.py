"""The entry points `segment`, `measure` and `demo`."""
