"""`tidegauge spark` for spark-submit, which takes a file. Its arguments are those of the command."""

import sys

from monitor.cli import main

sys.argv.insert(1, "spark")
main()
