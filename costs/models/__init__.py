from costs.models.alert import Alert
from costs.models.budget import Budget, ExcludedApp, Period
from costs.models.charge import Charge, Purpose
from costs.models.delivery import Delivery
from costs.models.price import Price
from costs.models.spend import DailySpend, DailyTotal, WeeklySpend

__all__ = [
    "Alert",
    "Budget",
    "Charge",
    "DailySpend",
    "DailyTotal",
    "Delivery",
    "ExcludedApp",
    "Period",
    "Price",
    "Purpose",
    "WeeklySpend",
]
