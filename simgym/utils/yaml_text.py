"""YAML 1.2, read within limits on its depth and size."""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from simgym.errors import UserError

MAX_DEPTH = 32
MAX_VALUES = 100_000
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d*|[1-9]\d{0,2}(_\d{3})+)")
"""Other digits, such as 02_01 and 007, are the names of clips."""
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
"""YAML 1.2 reads these as text, and another library's env would take the text "no" for true."""


class _Constructor(SafeConstructor):
    """Leaves dates, and names that are made of digits, as text. Reads `_SWITCHES` as booleans."""

    def construct_word(self, node: ScalarNode) -> bool | str:
        text = str(self.construct_scalar(node))
        return text if node.style else _SWITCHES.get(text.lower(), text)

    def construct_number(self, node: ScalarNode) -> int | str:
        text = str(self.construct_scalar(node))
        return int(text) if _INTEGER.fullmatch(text) else text


_Constructor.add_constructor("tag:yaml.org,2002:str", _Constructor.construct_word)
for _tag in ("int", "timestamp"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.construct_number)


def parse_yaml(text: str, source: str) -> Any:
    """Parse one document of plain values. `source` names it in errors."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.max_depth = _Constructor, MAX_DEPTH + 1  # a scalar counts as a level
    try:
        _check(root := yaml.compose(text))
        return root and yaml.constructor.construct_document(root)
    except MaxDepthExceededError:
        raise UserError(f"{source}: nested deeper than {MAX_DEPTH} levels.") from None
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{source}{line}: not valid YAML: {error.problem}.") from None
    except (YAMLError, ValueError, LookupError, AssertionError) as error:  # as for `!!bool x`
        cause = str(error).partition("\n")[0]
        raise UserError(f"{source}: not valid YAML: {cause}.") from None


def _check(root: Node | None) -> None:
    """Refuse aliases that refer to themselves or multiply into a huge document, and repeated keys,
    which the library lets pass beside `<<`."""
    nodes = [root]
    for node in nodes:
        if isinstance(node, SequenceNode):
            nodes += node.value
        elif isinstance(node, MappingNode):
            seen = set()
            for key, value in node.value:
                if not isinstance(key, ScalarNode) or key.value in seen:
                    problem = f"{key.value!r} repeats" if key.id == "scalar" else "a key is nested"
                    raise MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                nodes.append(value)
        if len(nodes) > MAX_VALUES:
            raise UserError(f"expands to more than {MAX_VALUES:,} values.")


def dump_yaml(content: Any) -> str:
    """Format plain values in their own order, with the innermost lists and mappings on one line."""
    yaml: Any = YAML(typ="safe", pure=True)
    # The rules of YAML 1.1 quote `no` and give `1.0e-05` its point, so that PyYAML agrees too.
    yaml.version, yaml.width, yaml.sort_base_mapping_type_on_output = (1, 1), 1000, False
    yaml.dump(content, file := io.StringIO())
    return file.getvalue().removeprefix("%YAML 1.1\n---").lstrip()
