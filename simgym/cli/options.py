"""The arguments that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from simgym.latency import Latency

Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as env.motions=walk.bvh."),
]
PolicySource = Annotated[
    str,
    typer.Argument(
        help="A shipped name, a run folder, a checkpoint, an .onnx file, module:factory, "
        "ws://host:port, expert, random, constant-velocity or route-follower."
    ),
]
EnvId = Annotated[str | None, typer.Option(help="An env id. By default, the policy's own.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds the episodes.")]
JsonFile = Annotated[Path | None, typer.Option("--json", help="Write the result to this file.")]
LatencyMs = Annotated[float, typer.Option(help="Delays every answer by this many milliseconds.")]
LatencyTrace = Annotated[
    Path | None, typer.Option(help="Delays answers by this file's latencies, one a line.")
]
LatencyFactor = Annotated[
    float, typer.Option(help="Delays every answer by this many times its measured time.")
]
ExperimentName = Annotated[str, typer.Argument(help="A built-in experiment or a YAML file.")]
Device = Annotated[str, typer.Option(help="cpu, cuda or mps.")]
Runtime = Annotated[str, typer.Option(help="What runs a checkpoint: torch or onnx.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")]
Trust = Annotated[
    bool, typer.Option("--trust", help="Let stored files name any code, or be unpickled.")
]
Browser = Annotated[bool, typer.Option("--browser", help="Show it live, on a local web page.")]
Port = Annotated[
    int, typer.Option(min=0, max=65535, help="That page's port, or the next free one. 0 is any.")
]


def read_latency(ms: float, trace: Path | None, factor: float) -> "Latency":
    """Check the three options `--latency-*`, and read the trace."""
    from simgym.latency.delays import Latency, read_trace

    values = {"ms": ms, "trace": read_trace(trace) if trace else (), "factor": factor}
    return Latency.parse(values, "--latency-")
