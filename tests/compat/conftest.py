import pytest

from pymcts.nn.evaluator_threads import single_threaded


@pytest.fixture(autouse=True)
def _one_torch_thread():
    """On a busy machine, a team of threads takes a hundred times as long over a tiny net."""
    with single_threaded():
        yield
