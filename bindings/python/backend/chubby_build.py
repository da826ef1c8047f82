"""Builds the wheel: the Python package with the shared library and the command inside it.

It is a PEP 517 back end that needs no other package. Under pip it runs make in the checkout.
As a program it packs files that were built already, for any platform:

    chubby_build.py --library chubby.dll --command chubby.exe --platform win_amd64 --version 1.0 --output .
"""

from __future__ import annotations

import argparse
import base64
import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
CHECKOUT = PROJECT.parent.parent
PACKAGE = PROJECT / "src" / "chubby"

METADATA = """\
Metadata-Version: 2.1
Name: chubby
Version: {version}
Summary: Client and server of Chubby, a lock service for distributed systems
Requires-Python: >=3.9
Classifier: Framework :: AsyncIO
Classifier: Framework :: Pytest
Classifier: Typing :: Typed
Description-Content-Type: text/markdown

{guide}"""

WHEEL = """\
Wheel-Version: 1.0
Generator: chubby_build
Root-Is-Purelib: false
Tag: {tag}
"""

ENTRY_POINTS = """\
[console_scripts]
chubby = chubby.__main__:main

[pytest11]
chubby.testing = chubby.testing
"""


class UnsupportedOperation(Exception):
    """Tells a front end to build the wheel straight from the source tree."""


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("the package needs the whole checkout: install from a git URL or a wheel")


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["make", "-C", str(CHECKOUT), "wheel", f"WHEEL_DIR={folder}"], check=True)
        (wheel,) = Path(folder).iterdir()
        shutil.copy(wheel, wheel_directory)
    return wheel.name


def pack(
    library: Path, command: Path, version: str, platform_tag: str | None, notices: Path | None, output: Path
) -> Path:
    """Write the wheel into the folder `output`. Without a tag it is for this machine's kind of Linux."""
    programs = library.read_bytes(), command.read_bytes()
    tag = "py3-none-" + (platform_tag or manylinux_tag(*programs))
    names = ("lib/chubby.dll", "bin/chubby.exe") if "-win" in tag else ("lib/libchubby.so", "bin/chubby")
    executables = {f"chubby/{name}": data for name, data in zip(names, programs)}
    sources = [*sorted(PACKAGE.rglob("*.py")), PACKAGE / "py.typed"]
    files = {path.relative_to(PACKAGE.parent).as_posix(): path.read_bytes() for path in sources}
    files.update(executables)

    info = f"chubby-{version}.dist-info"
    guide = (CHECKOUT / "docs" / "python.md").read_text("utf-8")
    files[f"{info}/METADATA"] = METADATA.format(version=version, guide=guide).encode()
    files[f"{info}/WHEEL"] = WHEEL.format(tag=tag).encode()
    files[f"{info}/entry_points.txt"] = ENTRY_POINTS.encode()
    if notices:
        files[f"{info}/licenses/THIRD-PARTY-NOTICES.txt"] = notices.read_bytes()
    files[f"{info}/RECORD"] = (record(files) + f"{info}/RECORD,,\n").encode()

    os.makedirs(output, exist_ok=True)
    wheel = output / f"chubby-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # its fixed date keeps the wheel reproducible
            entry.external_attr = (0o100755 if name in executables else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel


def python_version(described: str) -> str:
    """Spell a version from `git describe` as PEP 440 does: 1.2.0-3-gabc is 1.2.0+3.gabc."""
    parts = re.fullmatch(r"v?(\d+(?:\.\d+)*)(?:-?(a|b|rc)\.?(\d+))?(?:[-+~](.+))?", described)
    if not parts:
        raise SystemExit(f"the version {described!r} must start with numbers, such as 1.2.0")
    release, stage, number, rest = parts.groups("")
    return release + stage + number + ("+" + re.sub(r"[^a-z0-9]+", ".", rest.lower()) if rest else "")


def manylinux_tag(*programs: bytes) -> str:
    """Name the oldest glibc that has every symbol version that the programs ask for."""
    minors = [int(minor) for data in programs for minor in re.findall(rb"\0GLIBC_2\.(\d+)", data)]
    return f"manylinux_2_{max([17, *minors])}_{platform.machine()}"


def record(files: dict[str, bytes]) -> str:
    def digest(data: bytes) -> str:
        return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()

    return "".join(f"{name},sha256={digest(data)},{len(data)}\n" for name, data in files.items())


def main() -> None:
    parser = argparse.ArgumentParser(description="Pack a built library and command into a wheel.")
    parser.add_argument("--library", type=Path, required=True, help="libchubby.so or chubby.dll")
    parser.add_argument("--command", type=Path, required=True, help="chubby or chubby.exe")
    parser.add_argument(
        "--platform", help="the wheel's platform tag, such as win_amd64 (default: this Linux)"
    )
    parser.add_argument("--version", required=True, help="as git describe or PEP 440 spells it")
    parser.add_argument("--notices", type=Path, help="the licences of what the programs link")
    parser.add_argument("--output", type=Path, required=True, help="the folder to write to")
    args = parser.parse_args()
    print(
        pack(
            args.library, args.command, python_version(args.version), args.platform, args.notices, args.output
        )
    )


if __name__ == "__main__":
    main()
