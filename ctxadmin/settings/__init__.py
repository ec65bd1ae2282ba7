"""Everything is set through the environment; docs/settings.md lists the variables."""

from ctxadmin.settings.access import *  # noqa: F403
from ctxadmin.settings.background import *  # noqa: F403
from ctxadmin.settings.logs import *  # noqa: F403
from ctxadmin.settings.product import *  # noqa: F403
from ctxadmin.settings.schedule import *  # noqa: F403
from ctxadmin.settings.storage import *  # noqa: F403
from ctxadmin.settings.web import *  # noqa: F403
