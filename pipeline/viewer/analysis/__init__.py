"""Measurements and spectra, from raw samples."""
