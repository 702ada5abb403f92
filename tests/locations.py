"""Where the tests find the course and the optional real data."""

import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[1]
ASSIGNMENTS = sorted(path.parent.name for path in ROOT.glob("assignments/*/assignment.toml"))


def reference(name):
    """An assignment's reference solution, as a module. A package's names are gathered in one."""
    if (package := ROOT / "reference" / name / name).is_dir():
        modules = [_load(f"reference_{name}_{path.stem}", path) for path in package.glob("*.py")]
        return SimpleNamespace(**{k: v for module in modules for k, v in vars(module).items()})
    return _load(f"reference_{name}", ROOT / "reference" / name / f"{name}.py")


def _load(name, path):
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def real_data(name):
    """A file of real data, which is kept beside the repository and not in it."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"not run: {name} is not in ../shared/data")
    return path
