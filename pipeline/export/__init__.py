"""Write a hub's raw samples to a file that other programs read, in bounded memory.

`write.export` is the way in. It has `reading` fill a `job` with signal groups, and gives that to a format's
writer. Each format is one file (`long_csv`, `parquet`, `hdf5`, `filewriter`) and a line in `formats`.
`selection` turns a user's words into signals and times, and `merging` reads several groups side by side.

It may import `client` and what lies below that. Exporting from a remote hub must not load numba.
"""
