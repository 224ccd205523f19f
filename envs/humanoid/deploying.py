"""What `simgym export` gives a real robot: its figures, and the controller as one file."""

import ast
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from simgym.errors import UserError

from .model.robot import Robot
from .motions.generated import generate
from .onboard.body import SENSED_PARTS

MODULES = (
    *("rotations", "attitude", "body", "transitions"),
    *("stream", "joints", "spline", "controller"),
)
_HEAD = '''"""A robot's controller, written by `simgym export`.

It needs Python 3.8, numpy 1.24 and ONNX Runtime 1.19, or later ones.

controller = Controller("policy.onnx", "joints.json")
controller.push(frame)  # as reference frames arrive
controller.decide(time, quaternion, gyro, positions, velocities)  # at 50 Hz
targets = controller.targets(time)  # at 1 kHz

It comes from simgym, under the Apache License 2.0.
"""
'''


def body_figures(robot: Robot) -> dict[str, Any]:
    """What `onboard.body.Body` takes, as JSON."""
    legs = [robot.tree.path(0, foot) for foot in robot.feet]
    arrays = ("lower", "upper", "max_speed", "default_pose", "sole_points")
    return {name: getattr(robot, name).tolist() for name in arrays} | {
        "stance": generate("stand", robot).qpos[0].tolist(),
        "legs": [(links - 1).tolist() for links in legs],
        "leg_mounts": [robot.tree.mount[links].tolist() for links in legs],
        "sole_radius": robot.sole_radius,
    }


def require_own_sizes(
    parts: Mapping[str, tuple[int, ...] | None], batches: Mapping[str, tuple[int, ...]]
) -> None:
    """Refuse `parts` that a subclass has resized. The task's own `batches` have an axis more."""
    for name in SENSED_PARTS:
        if name in parts and parts[name] != batches[name][1:]:
            raise UserError(
                f"This policy reads `{name}` with the shape {parts[name]}, and the controller "
                f"computes the task's own, of {batches[name][1:]}. Leave that part as it is, or "
                "run the ONNX file from a program of your own."
            )


def controller_source(parts: Collection[str]) -> str:
    """For a policy that reads these `parts` of the observation."""
    if "privileged" in parts:
        raise UserError(
            "This policy reads `privileged`: its own velocity, height and position, which a real "
            "robot cannot sense. Train one with 'policy.inputs=[proprio, reference, error]', or "
            "use the experiment `humanoid`."
        )
    if others := [f"`{part}`" for part in parts if part not in SENSED_PARTS]:
        raise UserError(
            f"This policy reads {', '.join(others)}, which the controller cannot compute. Train "
            f"one with 'policy.inputs=[{', '.join(SENSED_PARTS)}]', or run the ONNX file from a "
            "program of your own."
        )
    imports, bodies = set(), []
    for name in MODULES:
        source = (Path(__file__).parent / "onboard" / f"{name}.py").read_text(encoding="utf-8")
        module = ast.parse(source)
        found = [node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]
        imports |= {ast.unparse(node) for node in found if not getattr(node, "level", 0)}
        code = "\n".join(source.splitlines()[found[-1].end_lineno :]).strip()
        bodies.append(f"# {ast.get_docstring(module)}\n\n{code}\n")
    lines = sorted(imports, key=lambda line: ("__future__" in line, line), reverse=True)
    return "\n\n".join([_HEAD + "\n" + "\n".join(lines) + "\n", *bodies])
