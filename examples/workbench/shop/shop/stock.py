"""What is on the shelves."""


def to_reorder(levels, minimum):
    """The sorted names of the products whose level is below the minimum."""
    return sorted(name for name, level in levels.items() if level < minimum)


def allocate(available, orders):
    """How much each order gets, when they are served in turn until nothing is left."""
    granted = []
    for wanted in orders:
        given = min(wanted, available)
        available -= given
        granted.append(given)
    return granted
