import subprocess
import sys

import pytest

SCRIPT = """
import sys
from pathlib import Path
from monitor.files.arrow_start import do_without_pandas
from monitor.files.loading import load_table

do_without_pandas()
assert load_table(Path(sys.argv[1]), None).columns["x"].to_numpy(zero_copy_only=False).tolist() == ["1"]
assert "pandas" not in sys.modules
import pandas
"""


@pytest.mark.slow
def test_a_command_reads_a_table_without_pandas_and_may_still_import_it(tmp_path):
    (path := tmp_path / "table.csv").write_text("id,x\na,1\n")
    done = subprocess.run([sys.executable, "-c", SCRIPT, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
