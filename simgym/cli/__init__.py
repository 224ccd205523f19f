"""The command line. Commands import what they need, so that `--help` and mistakes answer fast."""

import io
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import typer

from simgym.cli.deploying import PASSED_ON, deploy, plot_log, sim_robot
from simgym.cli.making import collect, export, retarget, robot_map
from simgym.cli.playing import play, serve
from simgym.cli.reference import bench, list_everything
from simgym.cli.scoring import compare, evaluate, robustness, scan
from simgym.cli.training import sweep, sweep_run, train
from simgym.errors import SimgymWarning, UserError
from simgym.output.progress import console, showing_progress
from simgym.utils.text import summary_of

app = typer.Typer(
    help="A fast, simulation-first gym for robot learning.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # rich's panels slow --help down
)
_COMMANDS: list[Callable[..., None]] = [train, sweep, compare, list_everything, evaluate, play]
_COMMANDS += [robustness, scan, serve, retarget, robot_map, collect, export, sim_robot, deploy]
_COMMANDS += [plot_log, bench]
_RENAMED = {"list_everything": "list", "evaluate": "eval"}
"""Every other command has its function's name. These would hide Python's built-ins."""
_SCORE_LESS = "Score fewer or shorter motions or scenes at a time, or smaller images."
_MEMORY_REMEDIES = {
    "train": "Lower trainer.num_envs or the networks' sizes.",
    "eval": _SCORE_LESS,
    "robustness": _SCORE_LESS,
    "scan": _SCORE_LESS,
}
for _command in _COMMANDS:
    # Without `short_help`, the list of commands would cut these lines short.
    _more = PASSED_ON if _command is deploy else {}
    app.command(_RENAMED.get(_command.__name__), short_help=summary_of(_command), **_more)(_command)
app.command(hidden=True)(sweep_run)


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
        _fail(str(error))
    except MemoryError:
        command = "".join((sys.argv[1:] if arguments is None else arguments)[:1])
        remedy = _MEMORY_REMEDIES.get(command, "Lower the size of the input.")
        _fail(f"out of memory. {remedy}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}.")


def _fail(message: str) -> None:
    console.print(f"Error: {message}")
    sys.exit(2)
