"""The lab's image: Debian's daemons, and the part of Stoplab that runs inside containers."""

from pathlib import Path

import stoplab
from stoplab import engine, protos, sensors, stream

HERE = Path(__file__).parent


def lab_image(say: engine.Say = engine.quiet) -> str:
    return engine.build_image("stoplab-lab", _files(), say)


def _files() -> dict[str, bytes]:
    code = {
        "": (stoplab.__path__[0], ["__init__.py", "__init__.pyi"]),
        "protos/": (protos.__path__[0], ["*.py"]),
        "sensors/": (sensors.__path__[0], ["__init__.py", "alerts.py", "logins.py"]),
        "stream/": (
            stream.__path__[0],
            ["__init__.py", "access.py", "contract.py", "publisher.py", "steps.py", "tally.py"],
        ),
        "emulation/": (str(HERE), ["__init__.py", "guest/*.py"]),
    }
    files = {path.relative_to(HERE / "image").as_posix(): path for path in (HERE / "image").rglob("*")}
    for package, (folder, patterns) in code.items():
        for path in (path for pattern in patterns for path in Path(folder).glob(pattern)):
            files[f"stoplab/{package}{path.relative_to(folder).as_posix()}"] = path
    return {name: path.read_bytes() for name, path in files.items() if path.is_file()}
