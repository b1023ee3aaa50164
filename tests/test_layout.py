import ast
import subprocess
import sys
from pathlib import Path

import pytest

import jaxnets

PACKAGE_DIRECTORY = Path(jaxnets.__file__).parent
LAYERS = [
    {"errors"},
    {"notes", "options", "outputs", "resources", "similarity"},
    {"serialization"},
    {"data", "figures", "nn"},
    {"metrics"},
    {"training"},
    {"embeddings", "encoders"},
    {"classification", "clicks", "language", "matching", "seq2seq"},
    {"ranking", "responses"},
    {"search"},
    {"bench"},
    {"cli"},
    {"__init__", "__main__"},
]
"""A part of the package imports only itself and the layers before its own."""
LAYER_BY_PART = {part: index for index, layer in enumerate(LAYERS) for part in layer}


def iter_imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "jaxnets" and len(name) > 1)


def test_imports_go_one_way():
    edges = {
        (path.relative_to(PACKAGE_DIRECTORY).parts[0].removesuffix(".py"), imported)
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        for imported in iter_imported_parts(path)
    }
    assert ("cli", "embeddings") in edges
    violations = [
        (importer, imported)
        for importer, imported in sorted(edges)
        if importer != imported and LAYER_BY_PART[importer] <= LAYER_BY_PART[imported]
    ]
    assert violations == []


@pytest.mark.parametrize(
    ("program", "forbidden_modules"),
    [
        ("from jaxnets.cli import build_parser; build_parser()", {"jax", "numpy"}),
        ("import jaxnets.serialization, jaxnets.errors, jaxnets.data.corpus, jaxnets.data.table", {"jax"}),
        ("from jaxnets.cli import run; assert not run('embed similar m a1'.split())", {"jax", "pyarrow", "matplotlib"}),
        ("from jaxnets.cli import run; assert not run('embed export m -o v'.split())", {"jax", "matplotlib"}),
        ("import jaxnets; jaxnets.embeddings.load('m').embed('a1 a2')", {"jax"}),
    ],
)
def test_only_what_is_used_is_imported(word_vectors, program, forbidden_modules):
    word_vectors.save("m")
    output = subprocess.check_output([sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"], text=True)
    assert "jaxnets" in output.split()
    assert forbidden_modules.isdisjoint(output.split())
