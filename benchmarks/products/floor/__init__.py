"""The plain cost of each kind of work, with no product around it: no token, limit or trace."""

from benchmarks.products import Product

PRODUCT = Product(
    package=__name__,
    # The versions that capd gets.
    requirements=["grpcio", "isal", "mss", "numpy", "pillow", "--constraints", "requirements.lock"],
    built_from=["requirements.lock"],
    programs={"bwrap": "bubblewrap", "Xvnc": "tigervnc-standalone-server", "openbox": "openbox"},
)
