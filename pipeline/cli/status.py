"""`streamhub status`."""

from pipeline.cli.options import Json, RunDir


def status(json: Json = False, run_dir: RunDir = None) -> None:
    """Show a hub's processes, sources, rates, losses and memory."""
    from pipeline.cli import tables
    from pipeline.control.status import find_hub, read_status

    hub = read_status(find_hub(run_dir))
    if json:
        tables.print_json(hub.model_dump())
    else:
        tables.show(tables.status_page(hub))
