"""Prints the licence of every other distribution that is installed, for the image's third-party notices."""

import re
import sys
from collections.abc import Iterable
from importlib.metadata import Distribution, distributions
from pathlib import Path

_LICENCE_FILE = re.compile(r"(^|/)(licenses/|[^/]*(licen[cs]e|copying|notice)[^/]*$)", re.IGNORECASE)
_INTRODUCTION = """\
Third-party notices

tidegauge is under the Apache License 2.0. It is installed with the Python distributions below, each under
its own terms. None has been modified, and any may be replaced by another version with pip. That includes
those under the GNU LGPL, whose source is at the addresses given. The GNU GPL, to which the LGPL refers, is
in /usr/share/common-licenses. The notices of Debian's packages are in /usr/share/doc.
"""


def notices(installed: Iterable[Distribution]) -> str:
    others = {each.name.lower(): each for each in installed if each.name != "tidegauge"}
    return f"\n{'=' * 100}\n".join([_INTRODUCTION, *(_notice(others[name]) for name in sorted(others))])


def _notice(distribution: Distribution) -> str:
    metadata = distribution.metadata
    classifiers = [each for each in metadata.get_all("Classifier", []) if each.startswith("License ::")]
    licence = (
        metadata.get("License-Expression")
        or ", ".join(each.rpartition(" :: ")[2] for each in classifiers)
        or metadata.get("License")
        or "see below"
    )
    lines = [f"{distribution.name} {distribution.version}", f"Licence: {licence}"]
    lines += metadata.get_all("Home-page", []) + metadata.get_all("Project-URL", [])
    for file in distribution.files or ():
        if _LICENCE_FILE.search(file.as_posix()) and file.suffix not in (".py", ".pyc", ".pyi", ".so"):
            lines += ["", f"--- {file}", Path(str(file.locate())).read_text("utf-8", "replace")]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.stdout.buffer.write(notices(distributions()).encode())
