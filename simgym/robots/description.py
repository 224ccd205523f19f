"""From an MJCF or URDF file as its maker wrote it, to the robot alone and its meshes' files."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import mujoco

from simgym.errors import UserError
from simgym.files import decode, read_bytes, require_no_pointer

MAX_BYTES = 2**24
MAX_JOINTS = 200
MAX_METRES = 1000
_INCLUDE = re.compile(r"""<include\s[^>]*?file\s*=\s*["']([^"']+)""")
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
MESH_SUFFIXES = (".stl", ".obj", ".msh")


def isolate(spec: mujoco.MjSpec, path: Path) -> mujoco.MjsBody:
    """Delete the robot's surroundings, keyframes and sensors, and return its topmost body."""
    bodies = spec.worldbody.bodies
    if not spec.joints or not bodies:
        raise UserError(f"{path}: the model has no joints. Name the robot's MJCF or URDF file.")
    root = max(bodies, key=lambda body: len(body.find_all("joint")))
    if len(root.find_all("joint")) > MAX_JOINTS + 1:
        raise UserError(f"{path}: the robot is over the limit of {MAX_JOINTS} joints.")
    scenery = [*spec.worldbody.geoms, *spec.worldbody.lights, *(b for b in bodies if b is not root)]
    for element in (*spec.keys, *spec.sensors, *scenery, *spec.hfields):
        spec.delete(element)
    kept = {geom.name for geom in spec.geoms}
    for pair in list(spec.pairs):
        if not {pair.geomname1, pair.geomname2} <= kept:
            spec.delete(pair)
    return root


def drop_textures(spec: mujoco.MjSpec) -> None:
    """Leave the materials with only their colours."""
    for texture in list(spec.textures):
        spec.delete(texture)
    for material in spec.materials:
        material.textures = [""] * len(material.textures)


def drop_missing_textures(spec: mujoco.MjSpec, path: Path) -> None:
    """Drop the textures of the model at `path`, unless all their files are there."""
    folder = path.parent / spec.texturedir
    if not all((folder / texture.file).is_file() for texture in spec.textures if texture.file):
        drop_textures(spec)


def included_files(model: Path) -> list[Path]:
    """List a model's own file, and the files that it includes."""
    parts = [model]
    for part in parts:  # The list grows as includes are found.
        for included in _INCLUDE.findall(decode(read_bytes(part, MAX_BYTES))):
            places = [(folder / included).resolve() for folder in (model.parent, part.parent)]
            if (found := next(filter(Path.is_file, places), None)) and found not in parts:
                parts.append(found)
    return parts


def compile_spec(spec: mujoco.MjSpec, path: Path) -> mujoco.MjModel:
    """Compile a spec that was read from `path`, which its errors name."""
    try:
        model = spec.compile()
    except ValueError as error:
        raise _refusal(path, error) from None
    offsets = model.body_pos, model.jnt_pos, model.geom_pos
    if not all((abs(metres) < MAX_METRES).all() for metres in offsets):
        raise UserError(f"{path}: a position is NaN, or over {MAX_METRES} m. Give it in metres.")
    return model


def _refusal(path: Path, error: ValueError) -> UserError:
    return UserError(f"{path}: MuJoCo cannot load it. {' '.join(str(error).split()):.400}")


def read_model_text(path: Path) -> str:
    """Read the text of an MJCF or URDF file, with only the line ends of its comments."""
    text = decode(read_bytes(path, MAX_BYTES))
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text).strip()
    if re.search(r"<xacro:\w", text):
        raise UserError(f"{path}: this is a xacro template. Run `xacro` on it, to get its URDF.")
    return text


def parse_model(path: Path, text: str | None = None) -> mujoco.MjSpec:
    """Parse an MJCF or URDF file, or `text` in its place, and change nothing in it."""
    text = text or read_model_text(path)
    try:
        # Only a file that MuJoCo opens itself can include others.
        spec = (
            mujoco.MjSpec.from_file(str(path))
            if "<include" in text
            else mujoco.MjSpec.from_string(text)
        )
    except ValueError as error:
        raise _refusal(path, error) from None
    spec.modelfiledir = f"{path.absolute().parent}/"
    spec.compiler.fusestatic = spec.compiler.discardvisual = False
    return spec


def find_meshes(
    spec: mujoco.MjSpec, path: Path, suffixes: Sequence[str] = MESH_SUFFIXES
) -> list[str]:
    """Give each mesh its full path. Shapes that are only for show can do without theirs: delete
    those, and list their files."""
    folder, left_out = path.absolute().parent, []
    for mesh in [mesh for mesh in spec.meshes if mesh.file]:
        name = mesh.name or Path(mesh.file).stem
        places = [p for p in _places(mesh.file, folder, spec.meshdir) if p.suffix]
        # Windows does not tell .STL from .stl, so files written there may name either.
        cased = (p.with_suffix(p.suffix.swapcase()) for p in places)
        found = next(
            (p for p in (*places, *cased) if p.suffix.lower() in suffixes and p.is_file()),
            None,
        )
        if found:
            require_no_pointer(found)
            mesh.name, mesh.file = name, str(found)
            continue
        users = [geom for geom in spec.geoms if geom.meshname == name]
        if any(geom.contype or geom.conaffinity for geom in users):
            raise UserError(
                f"{path}: the collision mesh {mesh.file} is missing, or is no STL or OBJ file. "
                "Copy the robot's meshes along with its model."
            )
        left_out += [mesh.file] if users else []
        for element in (*users, mesh):
            spec.delete(element)
    spec.strippath = False
    return left_out


def _places(file: str, folder: Path, mesh_folder: str) -> Iterator[Path]:
    """Yield where a mesh may lie. ROS names it from its package, which is some folder above."""
    written = Path(re.sub(r"^(package:/+|file://)", "", file.replace("\\", "/")))
    yield from (folder / mesh_folder / written, folder / written)
    if file.startswith("package://"):
        for above in (folder, *folder.parents):
            yield from (above / written, above.joinpath(*written.parts[1:]))
    # The robot's folder may have been taken out of its package, or come from another machine.
    for start, above in product(range(1, len(written.parts) - 1), (folder, *folder.parents[:2])):
        yield above.joinpath(*written.parts[start:])
    yield from (folder / mesh_folder / written.name, folder / "meshes" / written.name)
    yield folder.parent / "meshes" / written.name
