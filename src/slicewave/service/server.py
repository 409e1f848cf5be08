"""Running the controller on Uvicorn."""

import gc
import ipaddress
import socket
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Unpack

import uvicorn

from slicewave.api.inputs import TopologyLike
from slicewave.core.errors import InputError
from slicewave.core.signals import suspend_forced_exit
from slicewave.core.text_format import format_count
from slicewave.scenarios.loader import Scenario
from slicewave.service.app import create_app
from slicewave.service.bearer_token import load_token
from slicewave.service.controller import Controller
from slicewave.service.plan_export import save_state_as_plan
from slicewave.service.setup import ServeOptions, configure

# How long one thread may hold the GIL while another waits. At Python's default of 5 ms, the writer thread
# would wait longer for the GIL after a commit than the commit took.
_GIL_SWITCH_INTERVAL_SECONDS = 0.0002
# How long requests in progress may delay a shutdown, so that a stalled client cannot prevent it.
_SHUTDOWN_TIMEOUT_SECONDS = 10


def serve(
    network: "TopologyLike | Scenario",
    state: str | PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    save_plan: str | PathLike[str] | None = None,
    **options: Unpack[ServeOptions],
) -> None:
    """Run a live controller until the process receives SIGINT or SIGTERM, as `slicewave serve` does.

    The bearer token is $SLICEWAVE_TOKEN, or else a generated one in the file STATE.token.

    Args:
        network: A topology in any form, or a scenario of any job, whose workload is not used.
        state: The state file. It is created if it is missing.
        host: The address to listen on.
        port: The TCP port. 0 picks a free one.
        save_plan: A directory. With it, the state is saved there as a plan, and is not served.
        **options: The `ServeOptions`, which are named as on the command line.

    Raises:
        InputError: An option is invalid, the state file does not match it, or the port is unavailable.
        VerificationError: The stored decisions are corrupt or violate a constraint.
    """
    config = configure(network, state, **options)
    if save_plan is None:
        run_server(Controller(config, Path(state)), host, port, partial(print, file=sys.stderr))
    else:
        save_state_as_plan(config, Path(state), Path(save_plan))


def run_server(controller: Controller, host: str, port: int, print_line: Callable[[str], None]) -> None:
    """Serve `controller` until the process is stopped, and then close its state file.

    Args:
        controller: The controller to serve.
        host: The address to listen on.
        port: The TCP port. 0 picks a free one.
        print_line: Receives each line of the startup message.

    Raises:
        InputError: The port is unavailable, or the token is invalid.
    """
    with closing(controller.store), _open_listener(host, port) as listener:
        token, token_source = load_token(controller.store.path)
        config = uvicorn.Config(
            create_app(controller, token),
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            lifespan="on",
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        for line in _format_startup_lines(controller, listener, token_source):
            print_line(line)
        gc.freeze()  # otherwise each full collection would traverse every stored slice
        sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)
        with suspend_forced_exit():
            uvicorn.Server(config).run([listener])


def _open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(f"cannot listen on {host}, port {port}: {reason}; choose another") from None
    # Connections inherit this option. Without it, a response body waits 40 ms for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _format_startup_lines(controller: Controller, listener: socket.socket, token_source: str) -> list[str]:
    config = controller.setup
    lines = list(config.topology.notes)
    if controller.store.feed.was_reset:
        lines.append("The state file was restored or replaced, so followers of /v1/changes get status 410.")
    for kind, manager in controller.managers.items():
        solver_name = config.get_solver_name(kind)
        detail = format_count(controller.periods, "period") if kind == "flow" else f"on {config.transport}"
        lines.append(f"{kind.title()}s: solver {solver_name}, {detail}, {manager.count_running():,} running.")
    for kind, reason in config.unserved_reasons.items():
        lines.append(f"{kind.title()}s are not served: {reason}.")
    host, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(host).is_loopback:
        lines.append(
            "Other machines can reach this address, and the token is sent unencrypted; add a TLS proxy."
        )
    url_host = f"[{host}]" if ":" in host else host
    lines.append(f"The token is in {token_source}")
    lines.append(f"Serving on http://{url_host}:{port}")
    return lines
