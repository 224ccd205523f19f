"""The command line. Commands import what they need, so that `--help` and mistakes answer fast."""

import io
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from simgym import registry
from simgym.errors import SimgymWarning, UserError
from simgym.files import check_writable, write_json, write_text
from simgym.latency import Latency, read_trace
from simgym.progress import console, showing_progress
from simgym.tables import (
    latency_rows,
    print_benchmark,
    print_evaluation,
    print_robustness,
    print_table,
)

app = typer.Typer(
    help="A fast, simulation-first gym for robot learning.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as env.motions=walk.bvh."),
]
PolicySource = Annotated[
    str,
    typer.Argument(
        help="A shipped name, a run folder, a checkpoint, an .onnx file, module:factory, "
        "expert or random."
    ),
]
EnvId = Annotated[str | None, typer.Option(help="An env id. By default, the policy's own.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds the episodes.")]
JsonFile = Annotated[Path | None, typer.Option("--json", help="Write the result to this file.")]
LatencyMs = Annotated[float, typer.Option(help="Delays every answer by this many milliseconds.")]
LatencyTrace = Annotated[
    Path | None, typer.Option(help="Delays answers by this file's milliseconds, one a line.")
]
LatencyFactor = Annotated[
    float, typer.Option(help="Delays every answer by this many times its measured time.")
]


def _latency(ms: float, trace: Path | None, factor: float) -> Latency:
    values = {"ms": ms, "trace": read_trace(trace) if trace else (), "factor": factor}
    return Latency.parse(values, "--latency-")


@app.command()
def train(
    experiment: Annotated[str, typer.Argument(help="A built-in experiment or a YAML file.")],
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(help="The run folder. By default, one in runs/.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Replaces the experiment's seed.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last checkpoint.")
    ] = False,
    device: Annotated[str, typer.Option(help="cpu, cuda or mps.")] = "cpu",
) -> None:
    """Train a policy, then score and film it."""
    started = time.monotonic()
    from simgym.experiment import load_experiment

    resolved = load_experiment(experiment, overrides or (), seed)
    from simgym.launch import run_experiment
    from simgym.runs import RunFolder

    folder = RunFolder(out) if out else RunFolder.default(Path(experiment), resume)
    print_evaluation(
        run_experiment(resolved, folder, resume=resume, device=device, started=started)
    )
    print(f"Run: {folder.path}" + (f"\nVideo: {folder.video}" if folder.video.exists() else ""))


@app.command("list")
def list_everything() -> None:
    """Show the built-in experiments, envs, policies, disturbances, trainers and benchmarks."""
    from simgym.catalogue import catalogue

    for title, entries in catalogue().items():
        print_table([title, ""], entries.items())


@app.command("eval")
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
    runtime: Annotated[str, typer.Option(help="What runs a checkpoint: torch or onnx.")] = "torch",
    latency_ms: LatencyMs = 0,
    latency_trace: LatencyTrace = None,
    latency_factor: LatencyFactor = 0,
) -> None:
    """Score a policy: success with its 95% interval, the task's metrics, and latency."""
    from simgym.evaluation import Evaluator
    from simgym.trial import Trial

    check_writable(json_file)
    check_writable(routing)
    latency = _latency(latency_ms, latency_trace, latency_factor)
    trial = Trial.of(policy, env, overrides or (), runtime)
    with closing(Evaluator(trial.env_id, trial.env_settings, episodes, latency)) as evaluator:
        result = {"policy": policy, **evaluator.report(trial.runner, seed, routing)}
    print_evaluation(result)
    if json_file:
        write_json(json_file, result)


@app.command()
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
    from simgym.playback import drawable, film, watch
    from simgym.tasks import make_envs
    from simgym.trial import Trial
    from simgym.video import check_video_path, write_video

    if not (video or viewer):
        video = next(path for path in numbered_paths(Path("play"), ".mp4") if not path.exists())
    if video:
        check_video_path(video)
    latency = _latency(latency_ms, latency_trace, latency_factor)
    trial = Trial.of(policy, env, overrides or ())
    with closing(make_envs(trial.env_id, 1, trial.env_settings)) as envs:
        if (task := drawable(envs)) is None:
            raise UserError(f"simgym cannot draw {trial.env_id}. Use `simgym eval` for it.")
        runner = trial.runner(envs)
        log = put_in_loop(runner, envs, latency)
        if video:
            write_video(video, *film(task, runner, seed, episodes=episodes))
            print(f"Video: {video}")
        if viewer:
            watch(task, runner, seed, episodes)
        if latency and log.steps:
            figures = log.timing() | log.waiting(task.control_dt)
            print_table([trial.env_id, ""], latency_rows(figures, in_loop=True))


@app.command()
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
    from simgym.robustness.report import PAGE, write_report
    from simgym.robustness.sweep import Sweep, parse_levels
    from simgym.trial import Trial

    overrides = [word for word in policies if "=" in word and not Path(word).exists()]
    if not (sources := [word for word in policies if word not in overrides]):
        raise UserError("Name at least one policy.")
    latency = _latency(latency_ms, latency_trace, latency_factor)
    trials = Trial.of_several(sources, env, overrides)
    names = only.replace(",", " ").split()
    sweep = Sweep(trials, names, parse_levels(levels), episodes, seed, latency, max_latency_ms)
    print_robustness(write_report(sweep, sources, out))
    print(f"Report: {out / PAGE}")


@app.command()
def retarget(
    motions: Annotated[list[str], typer.Argument(help="Motion files, folders or built-in names.")],
    out: Annotated[Path, typer.Option(help="The folder for the .npz files.")],
    skeleton: Annotated[Path | None, typer.Option(help="A YAML map of joint names.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace existing files.")] = False,
    robot: Annotated[str, typer.Option(help="A built-in name, or a robot's YAML map.")] = "g1",
    body_model: Annotated[
        Path | None, typer.Option(help="An SMPL-X or SMPL-H model, or a folder of them.")
    ] = None,
    csv_fps: Annotated[float, typer.Option(help="The frame rate of CSV files.")] = 30,
) -> None:
    """Turn motion capture into the robot's joint angles."""
    failures, options = 0, (skeleton, overwrite, robot, body_model, csv_fps)
    for path, clip in registry.resolve(registry.RETARGETER)(motions, out, *options):
        if isinstance(clip, UserError):
            console.print(f"Error: {clip}")
            failures += 1
            continue
        print(f"{path}: {len(clip.qpos)} frames, {clip.seconds:.2f} s")
        for warning in clip.warnings:
            console.print(f"Warning: {clip.name}: {warning}.")
    if failures:
        raise typer.Exit(2)


@app.command()
def collect(
    env: Annotated[str, typer.Argument(help="An env id.")],
    episodes: Annotated[int, typer.Option(min=1, help="How many the dataset is to hold.")],
    out: Annotated[Path, typer.Option(help="A new folder for the dataset.")],
    overrides: Overrides = None,
    policy: Annotated[str, typer.Option(help="Any policy that `eval` takes.")] = "expert",
    noise: Annotated[
        float, typer.Option(min=0, help="Gaussian noise on actions that range over [-1, 1].")
    ] = 0,
    seed: Seed = 0,
    resume: Annotated[
        bool, typer.Option("--resume", help="Add to the episodes that the folder holds.")
    ] = False,
) -> None:
    """Record the expert or a policy as a LeRobot v3.0 dataset."""
    from simgym import datasets

    found = datasets.collect(
        env,
        episodes,
        out,
        policy=policy,
        noise=noise,
        seed=seed,
        resume=resume,
        overrides=overrides or (),
    ).episodes
    successes = sum(episode.get("success", 0) for episode in found)
    outcome = f", {successes} successes" if "success" in found[0] else ""
    print(f"{out}: {len(found)} episodes, {sum(row['length'] for row in found)} frames{outcome}")


@app.command()
def export(
    policy: Annotated[str, typer.Argument(help="A shipped name, a run folder or a checkpoint.")],
    out: Annotated[Path, typer.Option(help="The .onnx file.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Such as policy.router.smoothing=0.9."),
    ] = None,
    int8: Annotated[bool, typer.Option("--int8", help="Store the weights in 8 bits.")] = False,
    controller: Annotated[
        Path | None, typer.Option(help="The humanoid's. By default, NAME_controller.py beside it.")
    ] = None,
) -> None:
    """Write a policy as one ONNX file, and for the humanoid a controller for the robot."""
    from simgym.config import parse_overrides
    from simgym.policies.loading import find_checkpoint, is_exported

    check_writable(out)
    if not is_exported(out):
        raise UserError(f"{out}: the name of an exported file must end in .onnx.")
    changes = parse_overrides(overrides or ())
    settings = changes.pop("policy", {})
    if changes or not isinstance(settings, dict):
        raise UserError("An export takes only the policy's settings, as in policy.active=2.")
    if (checkpoint := find_checkpoint(policy)) is None:
        raise UserError(f"Cannot export {policy!r}. Give a shipped name, a run or a checkpoint.")
    from simgym.export.standalone import plan_controller
    from simgym.export.writer import export_policy

    runner = checkpoint.runner("cpu", settings)
    program = plan_controller(runner, out, controller)
    export_policy(runner, out, int8)
    print(f"{out}: {out.stat().st_size / 1e6:.1f} MB")
    if program:
        write_text(*program)
        print(f"Controller: {program[0]}")


@app.command()
def bench(
    names: Annotated[list[str] | None, typer.Argument(help="By default, all of them.")] = None,
    json_file: JsonFile = None,
    threads: Annotated[int, typer.Option(min=1, help="For simgym and baselines alike.")] = 2,
) -> None:
    """Measure speed against baselines that are timed in the same run."""
    from simgym.bench import describe_machine, select_benchmarks

    check_writable(json_file)
    chosen = select_benchmarks(names or ())
    results: dict[str, Any] = {"machine": describe_machine() | {"threads": threads}}
    print_benchmark("machine", results["machine"])
    for name, benchmark in chosen.items():
        results[name] = benchmark(threads)
        print_benchmark(name, results[name])
    if json_file:
        write_json(json_file, results)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A user's mistake ends with a message and exit code 2."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # for module:attribute plug-ins
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names need not fit the locale
    seen: set[str] = set()
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if not issubclass(category, SimgymWarning):
            show_other(message, category, *where, **more)
        elif str(message) not in seen:
            seen.add(str(message))
            console.print(f"Warning: {message}")

    try:
        with showing_progress(), warnings.catch_warnings():
            warnings.showwarning = show
            app(arguments, prog_name="simgym")
    except UserError as error:
        console.print(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        console.print("Error: out of memory. Lower trainer.num_envs or the networks' sizes.")
        sys.exit(2)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        console.print(f"Error: {place}{error.strerror or error}.")
        sys.exit(2)
