"""What can be seen of Python 3.8 without one. tests/peers/test_robot.py runs the real one."""

import ast

import pytest

from simgym.envs.humanoid.deploying import controller_source, node_source

_IMPORTS = {"json", "math", "threading", "numpy", "onnxruntime", "annotations", "Any", "Path"}
_IMPORTS |= {"deque", "islice", "Mapping", "Sequence", "ArrayLike", "NDArray"}
_IMPORTS |= {"argparse", "gc", "multiprocessing", "os", "queue", "select", "signal", "socket"}
_IMPORTS |= {"sys", "time", "zlib", "lru_cache", "quoteattr", "Callable", "NamedTuple"}
_IMPORTS |= {"ExitStack", "closing", "suppress"}
_LATER_METHODS = {"removeprefix", "removesuffix", "with_stem", "is_relative_to", "bit_count", "lcm"}
_NOT_GENERIC = {"dict", "list", "tuple", "set", "type", "deque", "Mapping", "Sequence"}


def _evaluated(node):
    """All nodes but those of annotations."""
    if isinstance(node, ast.ImportFrom) and node.module.startswith("cyclonedds"):
        return
    yield node
    for field, value in ast.iter_fields(node):
        if field not in ("annotation", "returns"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _evaluated(child)


def _is_later(node):
    match node:
        case ast.BinOp(op=ast.BitOr()) | ast.AugAssign(op=ast.BitOr()):
            return True
        case ast.keyword(arg="strict"):
            return True
        case ast.Subscript(value=ast.Name(id=name)):
            return name in _NOT_GENERIC
        case ast.Attribute(attr=name):
            return name in _LATER_METHODS
        case ast.alias(name=name):
            return name not in _IMPORTS
    return False


def test_the_joined_modules_share_no_name():
    names = []
    for node in ast.parse(node_source()).body:
        stored = (one for target in getattr(node, "targets", ()) for one in ast.walk(target))
        names += [one.id for one in stored if type(one) is ast.Name and type(one.ctx) is ast.Store]
        names += {alias.name for alias in getattr(node, "names", ())} - {*names}
        names += [node.name] if hasattr(node, "name") else []
    assert "Node" in names
    assert [name for name in names if names.count(name) > 1] == []


@pytest.mark.parametrize("source", [controller_source, node_source])
def test_it_uses_nothing_that_is_known_to_be_later_than_3_8(source):
    module = ast.parse(source(), feature_version=(3, 8))
    assert ast.unparse(module.body[1]) == "from __future__ import annotations"
    assert [ast.unparse(node) for node in _evaluated(module) if _is_later(node)] == []
