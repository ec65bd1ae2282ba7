from costs.models.charge import Charge, Purpose

__all__ = ["Charge", "Purpose"]
