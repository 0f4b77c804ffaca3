"""Generic infrastructure: files, configuration, logging and system resources."""
