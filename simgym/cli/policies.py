"""The commands that put a policy to work."""

from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from simgym import ranks
from simgym.cli.options import (
    Device,
    EnvId,
    JsonFile,
    LatencyFactor,
    LatencyMs,
    LatencyTrace,
    Overrides,
    PolicySource,
    Runtime,
    Seed,
    read_latency,
)
from simgym.errors import PolicyLostError, UserError
from simgym.files import check_writable, write_json
from simgym.progress import console
from simgym.tables import latency_rows, print_evaluation, print_robustness, print_table


def evaluate(
    policy: PolicySource,
    overrides: Overrides = None,
    env: EnvId = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="In all. By default, the task's choice.")
    ] = None,
    seed: Seed = 0,
    json_file: JsonFile = None,
    routing: Annotated[
        Path | None, typer.Option(help="Write each step's experts to this CSV file.")
    ] = None,
    runtime: Runtime = "torch",
    latency_ms: LatencyMs = 0,
    latency_trace: LatencyTrace = None,
    latency_factor: LatencyFactor = 0,
) -> None:
    """Score a policy: success with its 95% interval, the task's metrics, and latency."""
    from simgym.evaluation import Evaluator
    from simgym.trial import Trial

    check_writable(json_file)
    check_writable(routing)
    latency = read_latency(latency_ms, latency_trace, latency_factor)
    trial = Trial.of(policy, env, overrides or (), runtime)

    def deliver(result: Mapping[str, Any]) -> None:
        if ranks.leads():
            print_evaluation(result)
            if json_file:
                write_json(json_file, {"policy": policy, **result})

    with ranks.joined():
        evaluator = Evaluator(trial.env_id, trial.env_settings, episodes, latency, sharded=True)
        try:
            with closing(evaluator):
                deliver(evaluator.report(trial.runner, seed, routing))
        except PolicyLostError as error:
            if not error.scored:
                raise
            deliver(error.scored)
            kept = f"{error.scored['episodes']} episodes had ended, and are scored"
            raise UserError(
                f"{error} {kept} {f'in {json_file}' if json_file else 'above'}."
            ) from None


def play(
    policy: PolicySource,
    overrides: Overrides = None,
    env: EnvId = None,
    video: Annotated[
        Path | None, typer.Option(help="An .mp4 or .gif file. By default, a new play.mp4.")
    ] = None,
    viewer: Annotated[bool, typer.Option("--viewer", help="Open MuJoCo's viewer.")] = False,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="By default, the task's choice, such as one a clip.")
    ] = None,
    seed: Seed = 0,
    latency_ms: LatencyMs = 0,
    latency_trace: LatencyTrace = None,
    latency_factor: LatencyFactor = 0,
) -> None:
    """Watch a policy, in a video or in MuJoCo's viewer."""
    from simgym.evaluation import put_in_loop
    from simgym.files import numbered_paths
    from simgym.playback import drawable, film, until_lost, watch
    from simgym.tasks import make_envs
    from simgym.trial import Trial
    from simgym.video import check_video_path, write_video

    if not (video or viewer):
        video = next(path for path in numbered_paths(Path("play"), ".mp4") if not path.exists())
    if video:
        check_video_path(video)
    latency = read_latency(latency_ms, latency_trace, latency_factor)
    trial = Trial.of(policy, env, overrides or ())
    with closing(make_envs(trial.env_id, 1, trial.env_settings)) as envs:
        if (task := drawable(envs)) is None:
            raise UserError(f"simgym cannot draw {trial.env_id}. Use `simgym eval` for it.")
        runner = trial.runner(envs)
        log = put_in_loop(runner, envs, latency)
        if video:
            frames, rate = film(task, runner, seed, episodes=episodes)
            with until_lost(frames) as kept:
                write_video(video, kept, rate)
                print(f"Video: {video}")
        if viewer:
            watch(task, runner, seed, episodes)
        if latency and log.steps:
            figures = log.timing() | log.waiting(task.control_dt)
            print_table([trial.env_id, ""], latency_rows(figures, in_loop=True))


def robustness(
    policies: Annotated[
        list[str],
        typer.Argument(metavar="POLICY... [KEY=VALUE]...", help="Policies, and then any settings."),
    ],
    out: Annotated[Path, typer.Option(help="A new folder for the report.")],
    env: EnvId = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="At each level. By default, 100.")
    ] = None,
    seed: Seed = 0,
    only: Annotated[
        str, typer.Option(help="What to sweep, such as push,latency. By default, all that fits.")
    ] = "",
    levels: Annotated[str, typer.Option(help="From 0 to 1.")] = "0,0.2,0.4,0.6,0.8,1",
    max_latency_ms: Annotated[
        float | None, typer.Option(help="Level 1 of latency. By default, 100 ms or five steps.")
    ] = None,
    latency_ms: LatencyMs = 0,
    latency_trace: LatencyTrace = None,
    latency_factor: LatencyFactor = 0,
) -> None:
    """Sweep each disturbance, and latency, and report how success falls."""
    from simgym.policies.loading import is_remote
    from simgym.robustness.report import PAGE, write_report
    from simgym.robustness.sweep import Sweep, parse_levels
    from simgym.trial import Trial

    words = (word for word in policies if not (is_remote(word) or Path(word).exists()))
    overrides = [word for word in words if "=" in word]
    if not (sources := [word for word in policies if word not in overrides]):
        raise UserError("Name at least one policy.")
    latency = read_latency(latency_ms, latency_trace, latency_factor)
    trials = Trial.of_several(sources, env, overrides)
    names = only.replace(",", " ").split()
    sweep = Sweep(trials, names, parse_levels(levels), episodes, seed, latency, max_latency_ms)
    with ranks.joined():
        report = write_report(sweep, sources, out)
        if ranks.leads():
            print_robustness(report)
            print(f"Report: {out / PAGE}")


def serve(
    policy: PolicySource,
    overrides: Overrides = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[
        str, typer.Option(help="0.0.0.0 lets other machines in, with no password.")
    ] = "127.0.0.1",
    env: EnvId = None,
    runtime: Runtime = "torch",
    device: Device = "cpu",
) -> None:
    """Answer a policy's actions over a websocket, as openpi's server does."""
    from simgym.remote.server import PolicyServer

    server = PolicyServer.of(policy, env, overrides or (), runtime, device, host=host, port=port)
    if not server.is_local:
        console.print(f"Warning: whoever reaches {server.address} can use the policy.")
    print(f"Serving {policy} at {server.address}", flush=True)
    with closing(server), suppress(KeyboardInterrupt):
        server.serve_forever()
