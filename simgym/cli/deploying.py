"""The commands that drive a robot, simulate one, and plot what it did."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from simgym import registry
from simgym.cli.options import Overwrite, Seed
from simgym.errors import UserError

PASSED_ON: dict[str, Any] = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "add_help_option": False,
}
"""`deploy` leaves its arguments to the parser that the standalone node has too."""


def _with_dds(program: str) -> Any:
    if not find_spec("cyclonedds"):
        raise UserError("This needs cyclonedds. In simgym's folder, run: pip install '.[deploy]'")
    return registry.resolve(program)


def deploy(context: typer.Context) -> None:
    """Drive a Unitree G1 with an exported policy, over DDS."""
    _with_dds(registry.ROBOT_NODE)(context.args, "simgym deploy")


def sim_robot(
    model: Annotated[
        Path | None, typer.Option(help="Unitree's own MJCF file. By default, the built-in G1.")
    ] = None,
    mode_machine: Annotated[int, typer.Option(help="The variant that it reports.")] = 5,
    domain: Annotated[int, typer.Option(min=0, max=232, help="Its DDS domain, but not 0.")] = 1,
    noise: Annotated[float, typer.Option(help="Scales the sensors' noise.")] = 1,
    push: Annotated[float, typer.Option(help="The m/s of a push every 2 s, off the gantry.")] = 0,
    friction: Annotated[float, typer.Option(help="Scales the friction.")] = 1,
    delay_ms: Annotated[float, typer.Option(help="Delays each packet, both ways.")] = 0,
    jitter_ms: Annotated[float, typer.Option(help="Adds a random delay of up to this.")] = 0,
    loss: Annotated[float, typer.Option(help="The share of packets that are lost.")] = 0,
    seed: Seed = 0,
    record: Annotated[Path | None, typer.Option(help="An .npz clip of what it did.")] = None,
    overwrite: Overwrite = False,
    viewer: Annotated[bool, typer.Option("--viewer", help="Open MuJoCo's viewer.")] = False,
) -> None:
    """Simulate a G1 on loopback, to rehearse `deploy` on."""
    options: dict[str, Any] = {"model": model, "mode_machine": mode_machine, "seed": seed}
    options |= {"noise": noise, "push": push, "friction": friction}
    options |= {"delay_ms": delay_ms, "jitter_ms": jitter_ms, "loss": loss}
    _with_dds(registry.SIMULATED_ROBOT)(options, domain, record, overwrite, viewer)


def plot_log(
    log: Annotated[Path, typer.Argument(help="A log of `deploy`.")],
    out: Annotated[Path, typer.Option(help="A .png, .svg or .pdf file.")],
    start: Annotated[float, typer.Option(help="From this second after the first command.")] = 0,
    end: Annotated[float | None, typer.Option(help="Up to this second.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Plot a deployment's targets against what was measured."""
    changes = registry.resolve(registry.LOG_PLOTTER)(log, out, start, end, overwrite)
    print(*changes, f"Plot: {out}", sep="\n")
