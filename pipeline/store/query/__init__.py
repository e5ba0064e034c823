"""Reads samples wherever they are: in rings, in holds or on disk.

All three offer a `view.View`. `spans` puts a signal's views in order, and `signal_reader` answers queries
by wall time from those. `follower` and `feed` deliver new samples as they come. It may import the rest of
`store`.
"""
