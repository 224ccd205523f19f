"""What a task tells the rest of simgym: how it is scored, taught, drawn and deployed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from simgym.batched.cases import Case, OtherRule, Reference
from simgym.batched.settings import EnvSettings
from simgym.errors import UserError
from simgym.utils.arrays import Array, Info

if TYPE_CHECKING:
    import torch

    from simgym.batched.differentiable import Differentiable
    from simgym.camera.sight import Sight


class Steering(NamedTuple):
    """How a person can steer a task, through its method `set_command`."""

    settings: Mapping[str, Any]
    """Those with which the env takes commands."""
    ranges: Mapping[str, tuple[float, float]]
    """The name and the range of each value of a command."""


class TaskInterface:
    """The members of `BatchedEnv` that have no part in stepping. A task may override any."""

    Settings: ClassVar[type[EnvSettings]] = EnvSettings
    policy_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that shape observations and actions, and so travel with a policy."""
    teacher_may_differ: ClassVar[tuple[str, ...]] = ()
    """Those of them in which a teacher may differ, since `demonstrate` adapts to its values."""
    shared_with: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """For a setting that a teacher may take from its student, those that it then takes too."""
    unknown_to_controller: ClassVar[tuple[str, ...]] = ()
    """The settings that change what a policy observes in ways that the standalone controller
    cannot compute. A policy that trained with one gets no controller."""
    evaluation_settings: ClassVar[Mapping[str, Any]] = {}
    """What replaces a run's training settings when it is scored."""
    episodes_per_case: ClassVar[int] = 100
    """How many episodes an evaluation gives each case by default."""
    cases_are_sample: ClassVar[bool] = True
    """Whether intervals are taken over the cases, as clips are a sample of all motions. If not,
    they are taken over the episodes."""
    episodes_per_video: ClassVar[int] = 1
    """How many episodes a video gives each case by default."""
    pause_seconds: ClassVar[float] = 0.0
    """How long a video rests on an episode's last frame."""
    other_rule: ClassVar[OtherRule | None] = None
    """A rule by which others score the task, which `simgym eval` gives beside its own."""
    baselines: ClassVar[Mapping[str, str]] = {}
    """The "module:factory" behind a built-in policy that only some tasks have, by its name."""
    open_loop: ClassVar[str] = ""
    """The "module:function" behind `simgym eval --open-loop`, if the task has that."""
    headline_metrics: ClassVar[tuple[str, ...]] = ()
    """The metrics that a line of a table or a log has room for. By default it shows all."""
    error_metrics: ClassVar[tuple[str, ...]] = ()
    """The metrics that grow for as long as an episode lasts, so that an early failure would flatter
    them. A score has their means over finished and failed episodes apart."""
    rate_metrics: ClassVar[tuple[str, ...]] = ()
    """The metrics that are a count over time, also as NAME/KIND. In their means, an episode weighs
    as much as it is long."""
    benchmarks: ClassVar[Mapping[str, str]] = {}
    """The "module:function" behind each of the task's names in `simgym bench`."""
    builtins: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    """What else `simgym list` shows of the task: a title, then names with a line about each."""
    presets: ClassVar[Mapping[str, Mapping[str, Mapping[str, Any]]]] = {}
    """Named sets of disturbances, such as "realistic"."""
    typed_option: ClassVar[str] = ""
    """The option of `reset` that a person may type in the browser view, such as an instruction."""
    steered_by: ClassVar[Steering | None] = None
    """What the browser view needs to offer sliders that steer."""
    policy_overlay: Mapping[str, Any] = MappingProxyType({})
    """During `draw`, what the policy would have shown. See `ChunkedPolicy.overlay`."""

    @classmethod
    def travelling_settings(cls) -> tuple[str, ...]:
        """Return `policy_settings`, and with them the user's `observations`."""
        has_terms = cls.Settings.default_terms("observations") is not None
        return (*cls.policy_settings, *["observations"] * has_terms)

    @staticmethod
    def unattended(settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the `settings` for simgym's own commands, in which no caller feeds the env."""
        return settings

    def cases(self) -> list[Case]:
        """Return what an evaluation plays."""
        return [Case("all")]

    def references(self) -> list[Reference]:
        """Return the policies that `simgym eval` shows beside the one that it scores."""
        return []

    def require_scorable(self) -> None:
        """Raise a `UserError` if its settings leave no rule for success."""

    @property
    def draws_starts(self) -> bool:
        """Whether its settings ask for starts that no case gives. `collect` then plays no cases."""
        return False

    @property
    def label_spec(self) -> dict[str, Any]:
        """What `labels` returns, as JSON: shapes and vocabularies. It is stored in checkpoints."""
        return {}

    def labels(self) -> dict[str, Array]:
        """Return what a policy may learn from in the current state, with a row for each env. An
        expert's actions are under "action"."""
        return {}

    def expert_action(self) -> Array:
        """Return the expert's actions [envs, actions] for the current state."""
        labels = self.labels()
        if "action" not in labels:
            raise UserError(f"{type(self).__name__} has no expert. Name a trained policy instead.")
        return labels["action"]

    def differentiable(self, parts: Sequence[str], device: "torch.device") -> "Differentiable":
        """Return the task as formulas on `device`, for a policy that reads `parts` of the
        observation."""
        raise UserError(
            f"{type(self).__name__} has no `differentiable` formulas, which the world_model "
            "trainer needs. Use another trainer.name."
        )

    def review(self, steps: Iterable[tuple[Array, Info]]) -> list[str]:
        """Watch a batch of episodes, and return sentences on their worst moments and failures.

        Each of `steps` is the mask of the envs that have just stepped, and that step's info.
        """
        return []

    def draw(self, row: int, size: tuple[int, int]) -> Array:
        """Draw one env as bytes [height, width, 3], with its overlay. `size` is (width, height)."""
        raise UserError(f"{type(self).__name__} cannot draw itself.")

    def draw_step(self, row: int, size: tuple[int, int], count: int) -> list[Array]:
        """Draw `count` frames that lead through the last step to `draw`'s, for a task whose steps
        are longer than a video's frames. By default that frame repeats."""
        return [self.draw(row, size)] * count

    def sights(self, row: int, count: int) -> list["Sight"]:
        """Return what the browser view shows in place of `draw_step`'s frames."""
        raise UserError(f"{type(self).__name__} has no `sights` to show. Use --video instead.")

    def viewer_scene(self) -> tuple[Any, Callable[[Any], None]]:
        """Return an `MjModel` for MuJoCo's viewer, and a function that poses its data as env 0."""
        raise UserError(f"{type(self).__name__} has no MuJoCo scene. Use --video instead.")

    def deployment(self) -> dict[str, Any]:
        """Return what a program that runs an exported policy must know, as JSON values by name."""
        return {}

    @staticmethod
    def deployment_of_training(settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return more of the same, which follows from the env's `settings` in training."""
        return {}

    def standalone_programs(self) -> dict[str, str]:
        """Return the sources of further programs that go with a controller, by their role."""
        return {}

    def standalone_controller(self, parts: Mapping[str, tuple[int, ...] | None]) -> str | None:
        """Return the Python source that runs an exported policy on the real robot, if there is one.

        Raise `UserError` if the robot cannot sense the `parts` that the policy reads.
        """
        return None
