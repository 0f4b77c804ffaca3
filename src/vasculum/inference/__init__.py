"""Runs trained models on images."""
