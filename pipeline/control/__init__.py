"""The control process, and the code that starts, inspects and stops a hub.

- The process: `service` is its loop, `commands` its command handlers and `registry` its state. `admission`,
  `budget` and `hosts` decide what it accepts, and `saving` writes what outlives it.
- Before it runs: `configuration` gathers the settings (`config_file`, `sources_file`), and `lifecycle` claims
  the `run_directory` and the `data_directory` and starts supervisord. `network` checks the gateway's address.
- supervisord: `programs` talks to it, `supervisord_plugin` and `forking` run inside it, and `status` reports.

It may import the libraries and the base, but no other process. Nothing here may load numba.
"""
