from dataclasses import asdict

import typer

from stoplab.cli import output
from stoplab.cli.options import Json


def command(as_json: Json = False) -> None:
    """Try what a lab needs, and say how to fix what is missing."""
    from stoplab.emulation.doctor import diagnose

    checks = list(diagnose(output.say))
    ok = all(check.ok for check in checks if check.needed)
    marks = ["ok" if check.ok else "FAILED" if check.needed else "absent" for check in checks]
    lines = [f"{mark:7}{check.name:9}{check.detail}" for mark, check in zip(marks, checks, strict=True)]
    lines.append("This machine can run a lab." if ok else "This machine cannot run a lab yet.")
    output.result(as_json, {"ok": ok, "checks": [asdict(check) for check in checks]}, *lines)
    raise typer.Exit(0 if ok else 2)
