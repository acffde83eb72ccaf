"""Getting an order to its buyer."""


def boxes_needed(items, per_box):
    """The fewest boxes that hold all the items."""
    return (items + per_box - 1) // per_box


def postage(grams, total):
    """400 cents, plus 1 for every full 10 grams. It is free for an order of 5000 cents or more."""
    if total >= 5000:
        return 0
    return 400 + grams // 10
