"""capd from this checkout, as users get it: isolation, tokens and tracing are on."""

from benchmarks.products import Product

PRODUCT = Product(
    package=__name__,
    requirements=[
        "--editable",
        ".[browser,desktop,hardware,ray,robot,view]",
        "--constraints",
        "requirements.lock",
    ],
    built_from=["pyproject.toml", "requirements.lock"],
)
