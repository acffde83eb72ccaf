"""A virtual environment for each product, made on first use and kept."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.products import Product
from benchmarks.results import Failure, check

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / ".venv-bench"
PYTHON_VERSION = "3.12"

_UV = Path(sys.executable).with_name("uv")
_WORKLOADS_NEED = ("psutil",)
_INSTALL_SECONDS = 900


def python_for(product: Product) -> Path:
    for program, package in product.programs.items():
        check(
            shutil.which(program),
            f"{product.name} needs {program}. Install it: sudo apt-get install {package}",
        )
    folder = FOLDER / product.name
    python, stamp = folder / "bin" / "python", folder / "installed"
    requirements = (*product.requirements, *_WORKLOADS_NEED)
    recipe = [PYTHON_VERSION, *requirements, *((ROOT / f).read_text() for f in product.built_from)]
    digest = hashlib.sha256("\n".join(recipe).encode()).hexdigest()
    if not (python.exists() and stamp.exists() and stamp.read_text() == digest):
        print(f"Installing {product.title} in {folder}", file=sys.stderr)
        _uv("venv", "--clear", "--python", _base_python(), str(folder))
        _uv("pip", "install", "--compile-bytecode", "--python", str(python), *requirements)
        stamp.write_text(digest)
    return python


def _base_python() -> str:
    check(_UV.exists(), f"{_UV} is missing. Run `make setup`, then `make bench`.")
    try:
        return _uv("python", "find", "--no-project", "--system", PYTHON_VERSION).strip()
    except Failure:
        raise Failure(
            f"The benchmarks run every product on Python {PYTHON_VERSION}, which is missing. "
            f"Install it: {_UV} python install {PYTHON_VERSION}"
        ) from None


def _uv(*args: str) -> str:
    command = f"`uv {' '.join(args)}`"
    try:
        done = subprocess.run(
            [_UV, *args],
            cwd=ROOT,
            # pyenv's shims run only the version that is selected.
            env={**os.environ, "PYENV_VERSION": PYTHON_VERSION},
            capture_output=True,
            text=True,
            timeout=_INSTALL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"{command} did not end in {_INSTALL_SECONDS} s.") from None
    check(done.returncode == 0, f"{command} failed:\n{done.stderr}")
    return done.stdout
