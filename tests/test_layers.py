import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/design.md").read_text("utf-8"), re.MULTILINE)
PARTS = {
    path: path.relative_to(ROOT).with_suffix("").parts
    for path in (ROOT / "pyg_hetero_walks").glob("*/**/*.py")
} | {ROOT / "pyg_hetero_walks/checks.py": ("pyg_hetero_walks", "checks")}
MODULES = {".".join(parts).removesuffix(".__init__"): path for path, parts in PARTS.items()}


def imports_of(path):
    """Those inside functions and for type checkers count too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            name = resolve_name("." * node.level + (node.module or ""), ".".join(PARTS[path][:-1]))
            for alias in node.names:
                yield inner if (inner := f"{name}.{alias.name}") in MODULES else name


IMPORTS = {module: set(imports_of(path)) for module, path in MODULES.items()}


def test_every_layer_is_listed_and_imports_only_from_above():
    top_level = {path.stem for path in (ROOT / "pyg_hetero_walks").iterdir()}
    assert {name for name in top_level if not name.startswith("__")} - {"py"} == set(LAYERS)
    for module, imported in IMPORTS.items():
        for name in imported:
            assert LAYERS.index(name.split(".")[1]) <= LAYERS.index(module.split(".")[1]), module


def test_no_import_circles():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(MODULES)


def test_the_loop_and_the_primitives_import_no_model():
    for module, imported in IMPORTS.items():
        if re.search(r"\.nn\.(train|ops|io)\b", module):
            within = [name for name in imported if name.split(".")[1] == "nn"]
            assert all(re.search(r"\.nn\.(train|ops|io)\b", name) for name in within), module
