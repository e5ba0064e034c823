"""`streamhub gateway`."""

import time
from contextlib import suppress
from typing import Annotated

import typer

from pipeline.cli.options import RunDir, port_option
from pipeline.errors import HubUnavailableError, PipelineError


def gateway(
    port: Annotated[int, port_option("Its WebSocket port.")],
    bind: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The address to listen on.  [default: the hub's]")
    ] = None,
    run_dir: RunDir = None,
) -> None:
    """Attach one more gateway to a running hub, until Ctrl-C or the hub's end."""
    from pydantic import ValidationError

    from pipeline.bus.client import request
    from pipeline.cli.foreground import POLL_S, StopRequest, announce
    from pipeline.control.network import check_can_listen
    from pipeline.control.programs import gateway_program
    from pipeline.control.run_directory import RunDirectory
    from pipeline.control.status import find_hub, is_listening
    from pipeline.protocol.messages import AttachGateway, DetachGateway, Done, GetState, HubState
    from pipeline.runtime.locks import claim_role

    instance = find_hub(run_dir)
    directory = RunDirectory(instance)
    if not directory.is_ours():
        raise PipelineError(f"the hub in {directory.path} is another user's; only they can add a gateway")
    settings = request(instance, GetState(), HubState).settings
    bind = bind or settings.bind
    try:
        attach = AttachGateway(port=port, bind=bind)
    except ValidationError:
        raise PipelineError(f"--bind {bind!r} is not a plain address or host name") from None
    check_can_listen(bind, port)

    # It runs under supervisord like the first, so it shows in `status` and comes back if it is killed.
    # Its lock lasts as long as this process, and control closes the port when it is free.
    claim_role(directory.instance, gateway_program(port))
    stop = StopRequest()
    request(instance, attach, Done)
    try:
        ready = False
        while not stop and directory.is_claimed():
            if not ready and is_listening(instance, gateway_program(port), port):
                ready = True
                announce("The gateway", settings, bind, port, instance)
            time.sleep(POLL_S)
    finally:
        if directory.is_claimed():
            with suppress(HubUnavailableError):  # The hub is stopping too.
                request(instance, DetachGateway(port=port), Done, timeout_s=5.0)
