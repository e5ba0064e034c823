"""Reads samples wherever they are: in rings, in holds or on disk.

All three offer a `view.View`. `spans` and `span_finder` put a signal's views in order, and `signal_reader`
answers queries by wall time from those: see `signal_range`, `envelope`, `measure` and `coverage`. `follower`
and `feed` deliver new samples as they come. It may import the rest of `store`, and what that may.
"""
