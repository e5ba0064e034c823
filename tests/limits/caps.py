MIB = 2**20
CAPPED = ["prlimit", f"--data={1024 * MIB}"]
"""A prefix for commands. Shared memory does not count towards it, and has a budget of its own."""
