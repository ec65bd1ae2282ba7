from ctxadmin.models.audit import AuditEntry
from ctxadmin.models.gateway import BatchRequest, GatewaySpool
from ctxadmin.models.heartbeat import Heartbeat
from ctxadmin.models.identity import Identity
from ctxadmin.models.keys import ApiKey

__all__ = ["ApiKey", "AuditEntry", "BatchRequest", "GatewaySpool", "Heartbeat", "Identity"]
