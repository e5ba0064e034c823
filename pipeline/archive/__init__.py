"""The disk format of the history, recordings and shots, which docs/reference/archive-format.md describes.

An archive has a folder for each source, and in that a folder for each *run*: consecutive samples of one
signal group (a "strip" on disk). A run has *segment* files of samples and of four levels of summaries, and
each segment is an Arrow stream of *batches*.

- The format: `layout` (folders and JSON), `batches` and `checksums` (bytes), `rows` and `summaries` (arrays).
- Writing: `copier` takes `blocks` from the rings and gives them to a `writer`.
- Reading: a `source_reader` lists each `disk_run`, whose `disk_view` answers queries from its `segment`s.
- Upkeep: `verification` and `deletion`.

It may import `store`, `protocol` and what lies below them. `layout` and `deletion` load neither numba nor
pyarrow, since control and an idle recorder use them.
"""
