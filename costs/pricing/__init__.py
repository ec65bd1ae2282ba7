"""What a call costs: the rates of its date, times its tokens, line by line."""

from costs.pricing.bill import Bill, LineItem
from costs.pricing.catalogue import context_window
from costs.pricing.price_list import PriceList, Unpriced, cost_of

__all__ = ["Bill", "LineItem", "PriceList", "Unpriced", "context_window", "cost_of"]
