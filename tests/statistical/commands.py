"""Running fairsect as its users do, and keeping all that they are told."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

import fairsect
from fairsect.cli import main

_FUNCTIONS = {"audit": "audit", "search": "search", "hiring": "hiring_audit"}


@dataclass(frozen=True)
class Answer:
    text: str
    json: dict
    status: int = 0


def from_python(command, sample, options):
    """Half the cost of the command line, but with no exit status."""
    report = getattr(fairsect, _FUNCTIONS[command])(sample, **options)
    return Answer(report.to_text(), report.to_dict())


def from_command_line(command, sample, options):
    with TemporaryDirectory() as name:
        data, policy, result = (Path(name, file) for file in ("data.csv", "p.toml", "out.json"))
        sample.to_csv(data, index=False)
        if command == "check":
            policy.write_text(tomli_w.dumps(options))
            options = {"policy": policy}
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
            status = main([command, str(data), *_flags(options), "--json", str(result)])
        if not result.exists():
            raise RuntimeError(f"fairsect {command} gave no result: {errors.getvalue()}")
        return Answer(out.getvalue(), json.loads(result.read_text()), status)


def _flags(options):
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            yield from [flag] if value is True else [flag, str(value)]
