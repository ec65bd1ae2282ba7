from costs.models.alert import Alert
from costs.models.budget import Budget, ExcludedApp, PendingCheck, Period, Spender
from costs.models.charge import Charge, Purpose
from costs.models.delivery import Delivery
from costs.models.endpoint import Endpoint
from costs.models.price import Price
from costs.models.refusal import Refusal
from costs.models.reservation import Reservation
from costs.models.spend import DailySpend, DailyTotal, WeeklySpend
from costs.models.tags import Tag, TaggedSpend, TagTotal

__all__ = [
    "Alert",
    "Budget",
    "Charge",
    "DailySpend",
    "DailyTotal",
    "Delivery",
    "Endpoint",
    "ExcludedApp",
    "PendingCheck",
    "Period",
    "Price",
    "Purpose",
    "Refusal",
    "Reservation",
    "Spender",
    "Tag",
    "TagTotal",
    "TaggedSpend",
    "WeeklySpend",
]
