import pytest

from dossier.retriever.models import device
from dossier.retriever.models.settings import SearchSettings


@pytest.mark.parametrize(("has_driver", "asked", "warnings"), [(True, "auto", 1), (True, "cpu", 0), (False, "auto", 0)])
def test_falling_back_to_the_cpu_beside_a_driver_warns_once(monkeypatch, tmp_path, caplog, has_driver, asked, warnings):
    monkeypatch.setattr(device, "_DRIVER", tmp_path if has_driver else tmp_path / "none")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    device._warn_of_fallback.cache_clear()

    names = [device.choose_device(SearchSettings(search_device=asked)).name for _ in range(2)]

    assert (names, caplog.text.count("run on the CPU")) == (["cpu", "cpu"], warnings)
