"""A simulation-first gym for reinforcement and imitation learning.

Importing this package registers its envs with Gymnasium. Torch and MuJoCo load on first use.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simgym.errors import NonFiniteError, SimgymWarning, UserError
from simgym.registry import register_builtin_envs, register_disturbance, register_env

if TYPE_CHECKING:
    from simgym.adapters.cameras import AddCameras as AddCameras
    from simgym.adapters.disturb import Disturb as Disturb
    from simgym.adapters.numeric_info import NumericInfo as NumericInfo
    from simgym.adapters.parallel import make_parallel_env as make_parallel_env
    from simgym.adapters.sb3 import make_sb3_env as make_sb3_env
    from simgym.batched import BatchedEnv as BatchedEnv
    from simgym.disturbances.base import Disturbance as Disturbance
    from simgym.mujoco_task import MujocoTask as MujocoTask
    from simgym.policies.base import Policy as Policy
    from simgym.runs.loading import load_policy as load_policy
    from simgym.terms import term as term

__version__ = "0.1.0"

_LAZY = {
    "AddCameras": "simgym.adapters.cameras",
    "BatchedEnv": "simgym.batched",
    "Disturb": "simgym.adapters.disturb",
    "Disturbance": "simgym.disturbances.base",
    "MujocoTask": "simgym.mujoco_task",
    "NumericInfo": "simgym.adapters.numeric_info",
    "Policy": "simgym.policies.base",
    "load_policy": "simgym.runs.loading",
    "make_parallel_env": "simgym.adapters.parallel",
    "make_sb3_env": "simgym.adapters.sb3",
    "term": "simgym.terms",
}
__all__ = ["NonFiniteError", "SimgymWarning", "UserError", "register_disturbance", "register_env"]
__all__ += _LAZY

# In a checkout, envs/, trainers/ and assets/ lie beside this package instead of inside it.
if not (Path(__file__).parent / "envs").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

register_builtin_envs()


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'simgym' has no attribute {name!r}")
