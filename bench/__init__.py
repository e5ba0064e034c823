"""Speed and memory, each as a ratio to a peer in one run. docs/performance.md has the methods."""
