"""What an order costs, in cents."""


def line_total(price, quantity):
    """The cost of one line. From 12 items on it is 10% cheaper, with the discount rounded down."""
    total = price * quantity
    if quantity >= 12:
        return total - total // 10
    return total


def apply_coupon(total, coupon):
    """The total less a coupon. It is never below 0."""
    return max(total - coupon, 0)


def split_bill(total, people):
    """Shares that add up to the total and differ by at most a cent, the larger ones first."""
    share, extra = divmod(total, people)
    return [share + 1 if person < extra else share for person in range(people)]
