"""What every process needs from the machine that it runs on.

`process` has logging and signals, and `threads` keeps blocking work off an event loop. `instance` says where
a hub's files are, and `locks`, `pids` and `segments` keep hold of its roles, processes and shared memory.
`files` and `state_files` read and replace files safely, and `validation` words a refused input. `users`,
`sockets` and `cores` ask Linux about each of those.

It may import `wire`, `errors` and `text`. It knows no message or setting, and loads neither numba nor ZeroMQ.
"""
