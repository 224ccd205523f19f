"""What `simgym export` gives a real robot: its description, and the controller as one file."""

import ast
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from simgym.errors import UserError

from .model.robot import Robot
from .motions.library.listing import ALL_BUILTIN
from .motions.strides import describe_gait
from .onboard.body import CONTROLLER_VERSION, SENSED_PARTS
from .sim.control import LEAD_FRAMES
from .sim.live import describe_body

_CONTROLLER = (
    *("rotations", "attitude", "body", "transitions", "gait"),
    *("stream", "joints", "spline", "network", "controller"),
)
_NODE = ("messages", "dds", "faults", "repertoire", "machine", "watchdog", "log", "ros", "program")
_NODE_HEAD = '''"""The program that drives a Unitree G1, written by `simgym export`.

It needs Python 3.8, numpy 1.24, ONNX Runtime 1.19 and cyclonedds 0.10.2, or later ones. It takes
the arguments of `simgym deploy`, which --help lists. Rehearse on `simgym sim-robot` first.

It comes from simgym, under the Apache License 2.0.
"""
'''
_HEAD = '''"""A robot's controller, written by `simgym export`.

It needs Python 3.8, numpy 1.24 and ONNX Runtime 1.19, or later ones.

controller = Controller("policy.onnx", "joints.json")
controller.push(frame)  # as reference frames arrive
controller.decide(time, quaternion, gyro, positions, velocities)  # at 50 Hz
targets, torques = controller.targets(time), controller.torques(time, positions)  # at 1 kHz

It comes from simgym, under the Apache License 2.0.
"""
'''


def describe_deployment(robot: Robot) -> dict[str, Any]:
    """Return the entries of an export's metadata that depend on the robot alone."""
    motors = ("kp", "kd", "max_torque", "default_pose")
    return {name: getattr(robot, name).tolist() for name in motors} | {
        "joint_names": robot.joint_names,
        "mode_machine": robot.map.mode_machine,
        "armature": robot.model.dof_armature[6:].tolist(),
        "lead_frames": LEAD_FRAMES,
        "controller_version": CONTROLLER_VERSION,
        "body": describe_body(robot),
        "gait": describe_gait(robot),
    }


def require_sensed(parts: Mapping[str, tuple[int, ...] | None], sizes: Mapping[str, int]) -> None:
    """Refuse a policy that reads `parts`, given with their shapes, which the controller cannot
    compute. `sizes` are those of the task's own parts."""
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
    for name, shape in parts.items():
        if shape != (sizes[name],):
            raise UserError(
                f"This policy reads `{name}` with the shape {shape}, and the controller computes "
                f"the task's own, of {(sizes[name],)}. Leave that part as it is, or run the ONNX "
                "file from a program of your own."
            )


def controller_source() -> str:
    """Return the source of the controller, as one file."""
    return _joined(_HEAD, _CONTROLLER)


def node_source() -> str:
    """Return the source of the node with its controller, as one program."""
    source = _joined(_NODE_HEAD, [*_CONTROLLER, *(f"node/{name}" for name in _NODE)])
    return source + '\n\nif __name__ == "__main__":\n    main()\n'


def can_stand(trained_with: Mapping[str, Any]) -> bool:
    """Tell from the env's settings in training whether a policy knows more than its own clips."""
    is_wide = any(map(trained_with.get, ("augment", "rehearse", "variations")))
    stands = not {"stand", ALL_BUILTIN}.isdisjoint(trained_with.get("motions", ()))
    return is_wide or stands or trained_with.get("command") == "velocity"


def _joined(head: str, modules: Iterable[str]) -> str:
    imports, bodies = set(), []
    for name in modules:
        source = (Path(__file__).parent / "onboard" / f"{name}.py").read_text(encoding="utf-8")
        module = ast.parse(source)
        found = [node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]
        imports |= {ast.unparse(node) for node in found if not getattr(node, "level", 0)}
        code = "\n".join(source.splitlines()[found[-1].end_lineno :]).strip()
        about = textwrap.indent(ast.get_docstring(module) or "", "# ", lambda _: True)
        bodies.append(f"{about}\n\n{code}\n")
    lines = sorted(imports, key=lambda line: ("__future__" in line, line), reverse=True)
    return "\n\n".join([head + "\n" + "\n".join(lines) + "\n", *bodies])
