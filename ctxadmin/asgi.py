from ctxadmin import wsgi
from ctxadmin.server.application import Application

application = Application(wsgi.application)
