"""A pytest plugin that sets apart the tests of libraries that are large downloads.

`--large=skip` runs the other tests, and `--large=only` runs these and fails if a library is absent.
With neither, they run if their library is installed.
"""

from importlib.util import find_spec

import pytest

# These import their library at the top. Any other test says what it needs with the `needs` marker.
FILES = {
    "src/fairsect/mitigation/neural.py": "torch",
    "src/fairsect/mitigation/torch.py": "torch",
    "src/fairsect/mitigation/training.py": "torch",
    "tests/mitigation/test_replicas.py": "torch",
    "tests/mitigation/test_torch.py": "torch",
    "tests/report/test_page.py": "playwright",
}


def pytest_addoption(parser):
    parser.addoption(
        "--large", choices=["skip", "only"], help="the tests of PyTorch, Spark and the browser"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(library): the test needs this large library")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Skip a file without importing it."""
    library = _library_of_file(collector) if isinstance(collector, pytest.File) else None
    if library and (reason := _reason_to_skip(library, collector.config)):
        collector.collect = lambda: pytest.skip(reason)
    return (yield)


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the groups.
def pytest_collection_modifyitems(config, items):
    libraries = {item: _library_of_test(item) for item in items}
    if config.getoption("large") == "only":
        config.hook.pytest_deselected(items=[item for item in items if not libraries[item]])
        items[:] = [item for item in items if libraries[item]]
    for item, library in libraries.items():
        if library and (reason := _reason_to_skip(library, config)):
            item.add_marker(pytest.mark.skip(reason))
        elif library == "pyspark":  # One worker runs them all, so that one JVM starts.
            item.add_marker(pytest.mark.xdist_group("spark"))
    items.sort(key=lambda item: libraries[item] != "pyspark")  # They are slow, and so go first.


@pytest.fixture(autouse=True)
def torch_on_one_thread(request):
    """The models are tiny, so more threads only spin, and starve the other workers."""
    if _library_of_test(request.node) == "torch":
        import torch

        torch.set_num_threads(1)


def _library_of_file(node):
    return FILES.get(node.nodeid.partition("::")[0])


def _library_of_test(item):
    source = item.callspec.params.get("source") if hasattr(item, "callspec") else None
    if "spark" in getattr(item, "fixturenames", ()) or str(source) == "spark":
        return "pyspark"
    marker = item.get_closest_marker("needs")
    return marker.args[0] if marker else _library_of_file(item)


def _reason_to_skip(library, config):
    choice = config.getoption("large")
    if choice == "skip" or (choice is None and not find_spec(library)):
        return f"needs {library}: run `make test-large`"
    return None
