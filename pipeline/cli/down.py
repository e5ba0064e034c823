"""`streamhub down`."""

from pipeline.cli.options import RunDir


def down(run_dir: RunDir = None) -> None:
    """Stop a hub, and wait until it has left nothing behind."""
    from pipeline.control.lifecycle import stop_hub
    from pipeline.runtime.instance import Instance

    print("Stopped." if stop_hub(Instance(run_dir)) else "The hub had crashed. Cleared what it left.")
