"""The recorder process: history, recordings and shots.

Every hub has one, so it loads numba and pyarrow only once it has something to write.
"""
