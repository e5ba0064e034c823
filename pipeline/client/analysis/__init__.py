"""Measurements, from raw samples."""
