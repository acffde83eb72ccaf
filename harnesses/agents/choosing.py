"""Which harnesses a model gets: its provider's own tools wherever they can stand in."""

from collections.abc import Mapping, Sequence

from capd.client.session import Session

_STANDARD = {"shell": "shell", "desktop": "computer", "browser": "browser"}


def choose_harnesses(
    session: Session, asked: Sequence[str], harness: str, native: Mapping[str, Sequence[str]]
) -> tuple[list[str], dict[str, str]]:
    """The names to attach, and for each kind the capability that gets the provider's tools.

    Those have fixed names and cannot say which of two shells they mean, so a harness that serves
    several capabilities stays as it is.
    """
    capabilities = session.capabilities
    defaults = [name for info in capabilities.values() for name in info.harnesses]
    serves = {
        choice: [only] if only else [c for c in capabilities if name in capabilities[c].harnesses]
        for choice in asked or defaults
        for name, _, only in [choice.partition(":")]
    }
    replaced: dict[str, str] = {}
    for kind, tools in native.items():
        choices = [choice for choice in serves if choice.partition(":")[0] == _STANDARD[kind]]
        served = [capabilities.get(name) for choice in choices for name in serves[choice]]
        free = not any(set(tools) & set(native[other]) for other in replaced)
        if free and len(choices) == len(served) == 1 and served[0] and served[0].kind == kind:
            replaced[kind] = serves.pop(choices[0])[0]
    if not replaced:
        return list(asked), {}
    # The provider's tools come first, since of two with one name the later is renamed.
    first = [f"{harness}:{capability}" for capability in replaced.values()]
    rest = [
        f"{choice}:{served[0]}" if not asked and len(served) == 1 else choice
        for choice, served in serves.items()
    ]
    return first + rest, replaced
