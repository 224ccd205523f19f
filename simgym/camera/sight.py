"""One moment of an episode, as a view that draws for itself is given it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from simgym.camera.scene import Lighting, Shapes
from simgym.utils.arrays import Array


@dataclass(frozen=True)
class Sight:
    """What `simgym play --browser` shows. It keeps copies of the arrays that it is given."""

    shapes: Shapes
    """Those of one scene, with no batch axis."""
    focus: ArrayLike
    """[3]: the point that the view follows."""
    eye: ArrayLike
    """[3]: where the view begins, from `focus`."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """Texts by their titles."""
    paths: Sequence[Array] = ()
    """Lines [points, 3] in the world. The last is the plan, and any others are alternatives."""
    sky: ArrayLike = Lighting().sky
    """[3]: its colour, from 0 to 1."""
    images: Mapping[str, Array] = field(default_factory=dict)
    """What the policy sees."""

    def __post_init__(self) -> None:
        count, shapes = np.shape(self.shapes.kind)[-1], self.shapes
        own = {"kind": (), "size": (3,), "position": (3,), "rotation": (3, 3), "rgba": (4,)}
        copies = {
            name: np.broadcast_to(getattr(shapes, name), (1, count, *shape))[0].copy()
            for name, shape in own.items()
        }
        object.__setattr__(self, "shapes", replace(shapes, **copies))
        object.__setattr__(self, "focus", np.array(self.focus, float))
