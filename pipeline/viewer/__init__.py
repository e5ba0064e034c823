"""The desktop oscilloscope."""
