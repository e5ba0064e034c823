"""Plays a file as a UDPS source.

`files` picks the reader: `csv_files`, `record_files` (FileWriter and .npy) or `recording`. A reader turns its
file into `streams`, most of them by way of `tables`. `updates` cuts a stream into updates and paces them, and
`player` sends each stream from a port of its own. It may import `producer`, `client` and what is below them.
"""
