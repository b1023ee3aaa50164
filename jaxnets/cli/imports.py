"""Keeping dependencies from importing what no command uses, which would take about as long as importing JAX."""

from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_HIDDEN_PACKAGES = {"pandas", "pytest"}  # Arrow and SciPy import these if they are installed
_DEFERRED_PACKAGES = {"flax"}  # its `__init__` imports all of Linen


class _AllModules:
    def __contains__(self, name: object) -> bool:
        return True


class _DeferringLoader(SourceFileLoader):
    """Makes the import statements of one module lazy (PEP 810)."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__lazy_modules__"] = _AllModules()
        super().exec_module(module)


class UnusedImportFilter:
    """An entry of `sys.meta_path`, for a process that runs nothing but a command."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Return the spec of a deferred package, or None to leave a module to the other finders."""
        if name in _HIDDEN_PACKAGES:
            raise ModuleNotFoundError(f"commands do not use {name}", name=name)
        if name not in _DEFERRED_PACKAGES:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _DeferringLoader(name, spec.loader.path)
        return spec
