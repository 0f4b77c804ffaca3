"""Turns a result directory into a study's tables and Methods. Start reading at `builder`."""
