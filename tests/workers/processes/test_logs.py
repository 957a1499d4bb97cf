import json
import subprocess
import sys

PROGRAM = """
import logging, structlog
from workers.processes.logs import configure_logging
configure_logging()
structlog.get_logger("ours").info("first", count=1)
secret = "hunter" + "2"
try:
    1 / 0
except ZeroDivisionError:
    logging.getLogger("theirs").exception("two\\n%s", "lines", extra={"run_id": "r"})
"""


def test_every_record_is_one_line_of_json_and_shows_no_variable():
    printed = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stderr

    ours, theirs = map(json.loads, printed.splitlines())
    assert (ours["event"], ours["level"], ours["count"]) == ("first", "info", 1)
    assert (theirs["event"], theirs["logger"], theirs["run_id"]) == ("two\nlines", "theirs", "r")
    assert "ZeroDivisionError" in theirs["exception"]
    assert "hunter2" not in printed
