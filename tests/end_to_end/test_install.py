import subprocess
import zipfile

from tests.support.data import REPOSITORY
from tests.support.programs import free_port, require


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    uv = require("uv", "pipx && pipx install uv")
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, REPOSITORY], check=True)
    [wheel] = tmp_path.glob("*.whl")
    assert (
        sum(each.file_size for each in zipfile.ZipFile(wheel).filelist if "demo/data" in each.filename) < 1e6
    )
    demo = ["tidegauge", "demo", "--exit", "--listen", f"127.0.0.1:{free_port()}", "--report", "page.html"]
    command = [
        uv,
        "tool",
        "run",
        "--quiet",
        "--constraints",
        REPOSITORY / "constraints.txt",
        "--from",
        wheel,
        *demo,
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "input_drift" in done.stdout
    assert "distance" in (tmp_path / "page.html").read_text()


def test_the_client_installs_alone(tmp_path):
    uv = require("uv", "pipx && pipx install uv")
    subprocess.run(
        [uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, REPOSITORY / "client"], check=True
    )
    [wheel] = tmp_path.glob("*.whl")
    code = (
        "import tidegauge_client, importlib.metadata as m; print(*(each.name for each in m.distributions()))"
    )
    subprocess.run([uv, "venv", "--quiet", tmp_path / "venv"], check=True)
    python = tmp_path / "venv" / "bin" / "python"
    subprocess.run([uv, "pip", "install", "--quiet", "--python", python, wheel], check=True)
    assert subprocess.check_output([python, "-I", "-c", code], text=True) == "tidegauge-client\n"
