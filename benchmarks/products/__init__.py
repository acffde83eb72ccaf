"""The products that are measured.

Each is a package here that defines `PRODUCT`, with one adapter module for each kind of work that it
can do. The module of the same name in `benchmarks.workloads` says what that adapter offers.
Adapters are imported only in their product's virtual environment.
"""

import importlib
import importlib.util
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from benchmarks.results import CAPD, FLOOR

if TYPE_CHECKING:  # the servers that are weighed import this package
    from benchmarks.rows import Row


@dataclass(frozen=True, kw_only=True)
class Product:
    package: str
    version: str = ""
    requirements: Sequence[str]
    """Arguments for `uv pip install`, run at the repository's root."""
    built_from: Sequence[str] = ()
    """Files of the repository whose change calls for a new install."""
    programs: Mapping[str, str] = field(default_factory=dict)
    """Programs that it runs, and the Debian package of each."""

    @property
    def name(self) -> str:
        return self.package.rpartition(".")[2].replace("_", "-")

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}".strip()

    def does(self, row: "Row") -> bool:
        if self.name == FLOOR and not row.floor:
            return False
        return importlib.util.find_spec(f"{self.package}.{row.adapter}") is not None


def all_products() -> dict[str, Product]:
    """By name, with capd first and the floor last."""
    modules = pkgutil.iter_modules(__path__, f"{__name__}.")
    products = [importlib.import_module(module.name).PRODUCT for module in modules]
    return {p.name: p for p in sorted(products, key=lambda p: (p.name != CAPD, p.name == FLOOR))}
