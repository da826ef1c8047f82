"""Prints a dashboard's queries as recording rules, which is the form in which promtool checks them."""

import json
import sys
from pathlib import Path

panels = json.loads(Path(sys.argv[1]).read_text())["panels"]
rules = [
    {
        "record": f"panel{panel['id']}:{target['refId']}",
        "expr": target["expr"].replace("$__rate_interval", "5m"),
    }
    for panel in panels
    for target in panel["targets"]
]
json.dump({"groups": [{"name": "dashboard", "rules": rules}]}, sys.stdout)
