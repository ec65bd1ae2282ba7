from costs.models.alert import Alert
from costs.models.budget import Budget, ExcludedApp, PendingCheck, Period, Spender
from costs.models.charge import Charge, Purpose
from costs.models.delivery import Delivery
from costs.models.endpoint import Endpoint
from costs.models.invoice import InvoiceDay, InvoiceLine, UtcTotal
from costs.models.performance import FailedCall, Measure, PerformanceTotal
from costs.models.price import Discount, Price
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
    "Discount",
    "Endpoint",
    "ExcludedApp",
    "FailedCall",
    "InvoiceDay",
    "InvoiceLine",
    "Measure",
    "PendingCheck",
    "PerformanceTotal",
    "Period",
    "Price",
    "Purpose",
    "Refusal",
    "Reservation",
    "Spender",
    "Tag",
    "TagTotal",
    "TaggedSpend",
    "UtcTotal",
    "WeeklySpend",
]
