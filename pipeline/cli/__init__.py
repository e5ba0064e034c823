"""The `streamhub` and `udpscope` commands: one file for each subcommand, with its own tables and output.

`main` lists them. They share `options`, `terminal` (output), `entry` (errors as one line) and `foreground`
(running a hub). It may import any other package, but a file that `main` loads imports only light modules at
its top, and the rest inside its functions, so that `--help` is quick.
"""
