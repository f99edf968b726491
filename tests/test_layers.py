import ast
import re
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "pyg_hetero_walks"
LAYERS = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/design.md").read_text("utf-8"), re.MULTILINE)


def test_every_layer_is_listed_and_imports_only_from_above():
    found = set()
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        if parts[1].startswith("__"):
            continue
        found.add(parts[1])
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                name = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                assert LAYERS.index(name.split(".")[1]) <= LAYERS.index(parts[1]), (path, name)
    assert found == set(LAYERS)
