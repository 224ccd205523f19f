"""What can be seen of Python 3.8 without one. tests/peers/test_robot.py runs the real one."""

import ast

from simgym.envs.humanoid.deploying import controller_source

SOURCE = controller_source()
_IMPORTS = {"json", "math", "threading", "numpy", "onnxruntime", "annotations", "Any", "Path"}
_IMPORTS |= {"deque", "islice", "Mapping", "Sequence", "ArrayLike", "NDArray"}
_LATER_METHODS = {"removeprefix", "removesuffix", "with_stem", "is_relative_to", "bit_count", "lcm"}
_NOT_GENERIC = {"dict", "list", "tuple", "set", "type", "deque", "Mapping", "Sequence"}


def _evaluated(node):
    """All nodes but those of annotations."""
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


def test_the_controller_uses_nothing_that_is_known_to_be_later_than_3_8():
    module = ast.parse(SOURCE, feature_version=(3, 8))
    assert ast.unparse(module.body[1]) == "from __future__ import annotations"
    assert [ast.unparse(node) for node in _evaluated(module) if _is_later(node)] == []
