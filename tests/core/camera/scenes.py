"""Models with meshes, textures and lights, and what MuJoCo's own renderer makes of them."""

import os
import pickle
import subprocess
import sys
from ctypes.util import find_library

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

GEOM, TEXTURE = mujoco.mjtGeom, mujoco.mjtTexture
needs_osmesa = pytest.mark.skipif(not find_library("OSMesa"), reason="needs OSMesa")
_RENDER = """
import pickle, sys, mujoco
images = []
for data, camera, (width, height) in pickle.load(sys.stdin.buffer):
    data.model.vis.quality.offsamples = data.model.vis.quality.shadowsize = 0
    with mujoco.Renderer(data.model, height, width) as renderer:
        renderer.update_scene(data, camera)
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        rgb = renderer.render()
        renderer.enable_segmentation_rendering()
        ids, kinds = renderer.render().transpose(2, 0, 1)
        images.append((rgb, ids + data.model.ngeom * (kinds == int(mujoco.mjtObj.mjOBJ_SITE))))
pickle.dump(images, sys.stdout.buffer)
"""


def by_opengl(views):
    """Return the colours and the ids of each (data, camera, size)."""
    options = {"MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "osmesa"}
    done = subprocess.run(
        [sys.executable, "-c", _RENDER],
        input=pickle.dumps(views),
        env=os.environ | options,
        stdout=subprocess.PIPE,
        check=True,
    )
    return pickle.loads(done.stdout)


def add_torus(spec, name, around, across, mapped=False):
    u, v = np.meshgrid(np.linspace(0, 1, around + 1), np.linspace(0, 1, across + 1), indexing="ij")
    ring = (0.3 + 0.1 * np.cos(2 * np.pi * v)) * np.exp(2j * np.pi * u)
    points = np.dstack([ring.real, 1.2 * ring.imag, 0.1 * np.sin(2 * np.pi * v)])
    at = np.arange(u.size).reshape(u.shape)
    a, b, c, d = at[:-1, :-1], at[1:, :-1], at[1:, 1:], at[:-1, 1:]
    mesh = spec.add_mesh(
        name=name, uservert=points.ravel(), userface=np.dstack([a, b, c, a, c, d]).ravel()
    )
    if mapped:
        mesh.usertexcoord = np.dstack([u, v]).ravel()


def posed(spec):
    data = mujoco.MjData(spec.compile())
    mujoco.mj_forward(data.model, data)
    return data


def aim(spec, eye, target=(0, 0, 0), **more):
    from simgym.camera import Camera

    turn = Rotation.from_matrix(Camera.look_at(eye, target).rotation)
    return spec.worldbody.add_camera(
        name="eye", pos=eye, quat=turn.as_quat(scalar_first=True), **more
    )


def rough_scene(seed):
    """Coarse and fine meshes over a height field, on a floor that ends."""
    random, spec = np.random.default_rng(seed), mujoco.MjSpec()
    rows, columns = random.integers(2, 40, 2)
    heights = random.random(rows * columns)
    spec.add_hfield(
        name="hills", size=[1.5, 1, 0.2, 0.1], nrow=rows, ncol=columns, userdata=heights
    )
    spec.worldbody.add_geom(type=GEOM.mjGEOM_HFIELD, hfieldname="hills", pos=[0, 0, -0.9])
    spec.worldbody.add_geom(type=GEOM.mjGEOM_PLANE, size=[2, 1.6, 1], pos=[0, 0, -1.1])
    for name, sides in (("coarse", (5, 3)), ("fine", random.integers(10, 90, 2))):
        add_torus(spec, name, *sides)
        for group in (0, 2, 3):
            body = spec.worldbody.add_body(pos=random.uniform(-0.5, 0.5, 3), mocap=group == 2)
            body.quat = Rotation.random(rng=random).as_quat()
            body.add_geom(
                type=GEOM.mjGEOM_MESH, meshname=name, group=group, contype=0, conaffinity=0
            )
    aim(
        spec,
        [*random.choice([-1.1, 1.1], 2), random.uniform(-0.5, 1.5)],
        fovy=random.uniform(40, 110),
    )
    return spec


def add_pattern(spec, name, kind, faces=1):
    """Smooth, and unlike any mirror image of itself."""
    v, u = np.mgrid[0:1:32j, 0:1:32j]
    pictures = [np.dstack([u, v, np.full_like(u, (face + 1) / faces)]) for face in range(faces)]
    texture = spec.add_texture(name=name, type=kind, width=32, height=32 * faces, nchannel=3)
    texture.data = (255 * np.array(pictures)).astype(np.uint8).tobytes()


def still_life(kind, cube, uniform):
    """One textured shape under a sky, in the light of a spot and of the headlight."""
    spec = mujoco.MjSpec()
    add_pattern(spec, "sky", TEXTURE.mjTEXTURE_SKYBOX, 6)
    add_pattern(spec, "skin", *((TEXTURE.mjTEXTURE_CUBE, 6) if cube else (TEXTURE.mjTEXTURE_2D, 1)))
    material = spec.add_material(name="skin", texuniform=uniform, texrepeat=[1.5, 2], emission=0.2)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "skin"
    geom = spec.worldbody.add_geom(material="skin", size=[0.3, 0.4, 0.25], euler=[20, 10, 200])
    if kind in ("mesh", "mapped"):
        add_torus(spec, "ring", 40, 20, kind == "mapped")
        geom.type, geom.meshname = GEOM.mjGEOM_MESH, "ring"
    else:
        geom.type = getattr(GEOM, f"mjGEOM_{kind.upper()}")
        geom.size[2] = 0.02 if kind == "plane" else 0.25
    spec.worldbody.add_light(pos=[1, 0, 2], dir=[-0.5, 0, -1], diffuse=[0.5, 0.4, 0.3])
    aim(spec, [0.8, -0.6, 0.7])
    return spec
