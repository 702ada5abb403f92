"""Makes plain `pytest` run a handout's checks. Anywhere else it does nothing, and loads no more."""

import sys
from pathlib import Path

import pytest

from gradeprop.errors import GradepropError
from gradeprop.student.location import assignment_in, is_issued


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.File | None:
    # So that a student's own tests, in any subfolder, can import the solution.
    sys.path += [str(folder) for folder in module_path.parents if is_issued(folder)]
    try:
        name = assignment_in(module_path.parent)
    except GradepropError as error:
        raise pytest.UsageError(str(error)) from None
    if not name or module_path.name != f"test_{name}.py":
        return None
    from gradeprop.student.pytest_nodes import ChecksFile

    return ChecksFile.from_parent(parent, path=module_path)
