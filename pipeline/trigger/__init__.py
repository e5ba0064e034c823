"""The trigger process: detectors, their state machines, and captures."""
