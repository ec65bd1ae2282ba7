import os

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from ctxadmin.db import timeouts

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ctxadmin.settings")

application = get_wsgi_application()
timeouts.set_default(settings.DATABASE_TIMEOUT_SECONDS)
