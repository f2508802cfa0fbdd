"""Parses the expression of each alert in a PrometheusRule file."""

import sys
from pathlib import Path

import promql_parser
import yaml

for group in yaml.safe_load(Path(sys.argv[1]).read_text())["spec"]["groups"]:
    for rule in group["rules"]:
        try:
            promql_parser.parse(rule["expr"])
        except ValueError as error:
            sys.exit(f"{rule['alert']}: {error}")
