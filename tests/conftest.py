import pytest
import torch

torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(params=["numba", "tensor", pytest.param("cuda", marks=pytest.mark.cuda)])
def backend(request):
    """Options for `mfrl.envs.make` that choose each set of kernels in turn."""
    return {"numba": {}, "tensor": {"kernels": "tensor"}, "cuda": {"device": "cuda"}}[request.param]
