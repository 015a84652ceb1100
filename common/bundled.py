"""Finding the bundled files, and Stoplab's own source for the images that run part of it."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from stoplab.common.errors import StoplabError, choices
from stoplab.configs import FOLDER


def bundled(kind: str) -> dict[str, Path]:
    """The bundled files of a kind (``lab``, ``attacker``, ``model``), by name."""
    return {path.stem: path for path in sorted((FOLDER / f"{kind}s").glob("*.yaml"))}


def locate(kind: str, name: str | Path) -> Path:
    """The file that a bundled name or a path stands for."""
    known = bundled(kind)
    if isinstance(name, str) and name in known:
        return known[name]
    if Path(name).exists():
        return Path(name)
    raise StoplabError(f"'{name}' is neither a file nor a bundled {kind}. {choices(str(name), known)}")


def files_in(folder: Path) -> dict[str, bytes]:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def source_files(modules: Iterable[str]) -> dict[str, bytes]:
    """These modules of `stoplab`, by path. Their packages come without `__init__.py`, and so import nothing else."""
    specs = filter(None, (find_spec(f"stoplab.{module}") for module in modules))
    return {f"{spec.name.replace('.', '/')}.py": Path(str(spec.origin)).read_bytes() for spec in specs}
