"""Write a 23-joint G1 with mesh parts, as a stand-in for a robot of your own.

python examples/g1_23.py my_robot
python train.py humanoid-quick env.robot=my_robot/g1_23.yaml
"""

import shutil
import sys
from itertools import product
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from simgym.files import asset_path

WELDED = ("waist_roll_joint", "waist_pitch_joint", "wrist_pitch_joint", "wrist_yaw_joint")


def prism(bottom, top, sides=8):
    """The corners of two level rings, each given as its centre and its two radii."""
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    ring = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    return np.vstack([centre + ring * [*radii, 0] for centre, radii in (bottom, top)])


SOLE = [(x, y * side, -0.035) for (x, y), side in product([(-0.05, 0.025), (0.12, 0.03)], (-1, 1))]
MESHES = {
    "foot": np.vstack([SOLE, np.add(SOLE, [0, 0, 0.012]), [[-0.03, 0, 0.01], [0.03, 0, 0.01]]]),
    "shin": prism(([0, 0, -0.27], [0.028, 0.028]), ([0.005, 0, -0.03], [0.05, 0.042])),
    "chest": prism(([0, 0, 0.03], [0.06, 0.07]), ([0, 0, 0.3], [0.08, 0.11])),
}
PARTS = {"ankle_roll_link": "foot", "knee_link": "shin", "torso_link": "chest"}


def write_obj(path, points):
    hull, lines = ConvexHull(points), [f"v {x} {y} {z}" for x, y, z in points]
    for face, plane in zip(hull.simplices, hull.equations, strict=True):
        a, b, c = points[face]
        outward = face if np.cross(b - a, c - a) @ plane[:3] > 0 else face[::-1]
        lines.append("f " + " ".join(map(str, outward + 1)))
    path.write_text("\n".join(lines) + "\n")


def write_robot(folder):
    (folder / "meshes").mkdir(parents=True)
    spec = mujoco.MjSpec.from_file(str(asset_path("robots", "g1.xml")))
    spec.modelname, spec.modelfiledir, spec.meshdir = "g1_23", f"{folder.absolute()}/", "meshes"
    for joint in list(spec.joints):
        if joint.name.endswith(WELDED):
            spec.delete(joint)
    for name, points in MESHES.items():
        write_obj(folder / "meshes" / f"{name}.obj", points)
        spec.add_mesh(name=name, file=f"{name}.obj")
    for body, (ending, mesh) in product(spec.bodies, PARTS.items()):
        if body.name.endswith(ending):
            for geom in list(body.geoms):
                if mesh != "chest" or geom.name.startswith("chest"):
                    spec.delete(geom)
            name = body.name.replace(ending, mesh)
            body.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh, conaffinity=3)
    spec.compile()
    (folder / "g1_23.xml").write_text(spec.to_xml())
    return Path(shutil.copy(Path(__file__).with_suffix(".yaml"), folder))


if __name__ == "__main__":
    print(write_robot(Path(sys.argv[1] if len(sys.argv) > 1 else "my_robot")))
