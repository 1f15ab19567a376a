import pytest

from docs.generate import FOLDER, PAGES, ConfigReference, description, render
from monitor.common.settings import Settings


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    assert (FOLDER / name).read_text("utf-8") == render(name), "run python -m docs.generate"


def test_keys_have_the_names_types_and_defaults_that_users_write():
    page = "\n".join(ConfigReference())
    assert "| `window` | duration | `1h` |" in page
    assert "| `step` | duration |  |" in page
    assert "| `client_secret` | secret | required |" in page
    assert "| `max_segments` | integer, at least 2, at most 200 | `20` |" in page


class Sample(Settings):
    described: int = 1
    """It has a description."""
    bare: int = 2


def test_a_key_without_a_description_is_refused():
    assert description(Sample, "described") == "It has a description."
    with pytest.raises(SystemExit, match=r"Sample\.bare has no description"):
        description(Sample, "bare")
