"""A source's samples in shared memory: rings, their summaries, and their one writer.

A `segment` is the source's file. It holds `generation`s, one for each CONFIG and each hold, which a `catalog`
describes. The ingest's `writer` lists them in the `generation_table`, feeds their rings with `chunks`, sizes
them by `retention`, and makes `holds`. Any process may open a `reader`. `query` answers questions about a
signal, wherever its samples are, and `kernels` is the compiled half.

It may import `protocol` and the packages below it. Most modules load numba; `catalog`, `compiled` and
`query.totals` do not.
"""
