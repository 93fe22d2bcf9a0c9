"""A pytest plugin for a machine without the reference data: it leaves out the tests that read it, and names them."""

from collections import Counter

import pytest

_LEFT_OUT = pytest.StashKey[Counter[str]]()


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    left_out = [item for item in items if "reference" in getattr(item, "fixturenames", ())]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
    config.stash[_LEFT_OUT] = Counter(item.nodeid.partition("[")[0] for item in left_out)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if cases := config.stash.get(_LEFT_OUT, None):
        terminalreporter.section(f"{cases.total()} tests are left out, since there is no reference data")
        for name, count in cases.items():
            terminalreporter.line(name if count == 1 else f"{name} ({count} cases)")
