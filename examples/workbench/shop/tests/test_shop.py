import unittest

from shop import pricing, shipping, stock


class ShopTest(unittest.TestCase):
    def test_line_total(self):
        totals = [pricing.line_total(101, quantity) for quantity in (11, 12, 30)]
        assert totals == [1111, 1091, 2727], totals

    def test_apply_coupon(self):
        totals = [pricing.apply_coupon(500, coupon) for coupon in (120, 500, 900)]
        assert totals == [380, 0, 0], totals

    def test_split_bill(self):
        shares = [pricing.split_bill(total, 3) for total in (99, 100, 101)]
        assert shares == [[33, 33, 33], [34, 33, 33], [34, 34, 33]], shares

    def test_boxes_needed(self):
        boxes = [shipping.boxes_needed(items, 6) for items in (0, 1, 6, 7)]
        assert boxes == [0, 1, 1, 2], boxes

    def test_postage(self):
        costs = [shipping.postage(1259, total) for total in (4999, 5000, 9000)]
        assert costs == [525, 0, 0], costs

    def test_to_reorder(self):
        names = stock.to_reorder({"tea": 4, "jam": 5, "oil": 9, "egg": 0}, 5)
        assert names == ["egg", "tea"], names

    def test_allocate(self):
        granted = stock.allocate(10, [4, 5, 3, 2])
        assert granted == [4, 5, 1, 0], granted
