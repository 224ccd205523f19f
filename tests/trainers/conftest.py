import pytest
import torch


@pytest.fixture
def moved(monkeypatch):
    """The type of each tensor that is put on a named device. The CPU stands in for Apple's `mps`,
    which has no float64."""
    kinds = set()

    def watch(owner, name):
        def watched(*arguments, **options):
            result = original(*arguments, **options)
            places = (torch.device, torch.Tensor)
            if options.get("device") or any(isinstance(one, places) for one in arguments[1:]):
                kinds.add(result.dtype)
            return result

        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, watched)

    watch(torch.Tensor, "to")
    watch(torch, "as_tensor")
    watch(torch, "tensor")
    return kinds
