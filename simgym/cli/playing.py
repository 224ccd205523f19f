"""The commands that show a policy, and that serve it."""

import re
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from simgym.cli.options import (
    Browser,
    Device,
    EnvId,
    LatencyFactor,
    LatencyMs,
    LatencyTrace,
    Overrides,
    Overwrite,
    PolicySource,
    Port,
    Runtime,
    Seed,
    Trust,
    read_latency,
)
from simgym.errors import UserError
from simgym.output.progress import console
from simgym.output.tables import latency_rows, print_table


def play(
    policy: PolicySource,
    overrides: Overrides = None,
    env: EnvId = None,
    video: Annotated[
        Path | None, typer.Option(help="An .mp4 or .gif file. By default, a new play.mp4.")
    ] = None,
    viewer: Annotated[bool, typer.Option("--viewer", help="Open MuJoCo's viewer.")] = False,
    browser: Browser = False,
    port: Port = 8080,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="By default, the task's choice, such as one a clip.")
    ] = None,
    seed: Seed = 0,
    latency_ms: LatencyMs = 0,
    latency_trace: LatencyTrace = None,
    latency_factor: LatencyFactor = 0,
    overwrite: Overwrite = False,
    trust: Trust = False,
) -> None:
    """Watch a policy, in a video, in the browser or in MuJoCo's viewer."""
    from simgym.adapters.making import make_envs
    from simgym.evaluation.episodes import put_in_loop
    from simgym.evaluation.live import play_in_browser
    from simgym.evaluation.playback import drawable, until_lost, video_frames, watch
    from simgym.evaluation.setup import EvaluationSetup
    from simgym.output.browser.server import require_viser
    from simgym.output.video import check_video_path, write_new_video, write_video

    if browser and (video or viewer or episodes):
        raise UserError("--browser plays until Ctrl-C. Leave out --video, --viewer and --episodes.")
    if browser:
        require_viser()
    if video:
        check_video_path(video, overwrite)
    latency = read_latency(latency_ms, latency_trace, latency_factor)
    setup = EvaluationSetup.of(policy, env, overrides or (), trust=trust)
    if browser:
        play_in_browser(setup, latency, seed, port)
        return
    with closing(make_envs(setup.env_id, 1, setup.env_settings)) as envs:
        if (task := drawable(envs)) is None:
            raise UserError(f"simgym cannot draw {setup.env_id}. Use `simgym eval` for it.")
        runner = setup.runner(envs)
        log = put_in_loop(runner, envs, latency)
        if video or not viewer:
            frames, rate = video_frames(task, runner, seed, episodes=episodes)
            with until_lost(frames) as kept:
                if video:
                    write_video(video, kept, rate, overwrite)
                else:
                    video = write_new_video(Path("play.mp4"), kept, rate)
                print(f"Video: {video}")
        if viewer:
            watch(task, runner, seed, episodes)
        if latency and log.steps:
            metrics = log.timing() | log.waiting(task.control_dt)
            print_table([setup.env_id, ""], latency_rows(metrics, in_loop=True))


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
    actions: Annotated[
        str | None,
        typer.Option(
            metavar="N|all",
            help="Actions in an answer to openpi's client. By default, those up to the policy's "
            "next decision.",
        ),
    ] = None,
    max_batch: Annotated[
        int | None,
        typer.Option(min=1, help="Envs in a request. By default, it follows the memory."),
    ] = None,
    timeout: Annotated[
        float, typer.Option(help="Seconds after which a silent client is dropped.")
    ] = 3600,
    trust: Trust = False,
) -> None:
    """Answer a policy's actions over a websocket, as openpi's server does."""
    from simgym.serving.server import PolicyServer

    if not (actions is None or re.fullmatch("all|[1-9][0-9]{0,8}", actions)):
        raise UserError(
            f"--actions takes a whole number of 1 or more, or all, not {actions!r:.40}."
        )
    if not 0 < timeout <= 1e6:
        raise UserError(f"--timeout takes more than 0 and up to 1e6 seconds, not {timeout}.")
    server = PolicyServer.of(
        policy,
        env,
        overrides or (),
        runtime,
        device,
        trust,
        host=host,
        port=port,
        actions=int(actions) if actions and actions != "all" else actions,
        max_batch=max_batch,
        timeout=timeout,
    )
    if not server.is_local:
        console.print(f"Warning: whoever reaches {server.address} can use the policy.")
    print(f"Serving {policy} at {server.address}", flush=True)
    with closing(server), suppress(KeyboardInterrupt):
        server.serve_forever()
