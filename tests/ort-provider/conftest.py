import pytest

from support import provider


@pytest.fixture(autouse=True)
def with_provider_in_empty_folder(tmp_path, monkeypatch):
    provider.options()
    monkeypatch.chdir(tmp_path)
