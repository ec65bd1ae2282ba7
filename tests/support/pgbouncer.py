import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.ports import free_port, is_listening
from tests.support.programs import program
from tests.support.waiting import wait_until

# Wiping the session after every transaction makes code that leans on one fail each time, not now and then.
CONFIGURATION = """
[databases]
postgres = host=127.0.0.1 port={server_port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_reset_query_always = 1
"""


@contextmanager
def pgbouncer(postgres):
    """The URL of a PgBouncer in transaction mode, in front of that server."""
    port, owner = free_port(), "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="ctxadmin-pgbouncer-") as folder:
        if owner:
            shutil.chown(folder, owner)
        path = Path(folder) / "pgbouncer.ini"
        path.write_text(CONFIGURATION.format(server_port=postgres.port, port=port))
        with subprocess.Popen([program("pgbouncer"), "--quiet", path], user=owner) as process:
            try:
                wait_until(lambda: is_listening(port), what="PgBouncer")
                yield f"postgres://postgres@127.0.0.1:{port}/postgres"
            finally:
                process.kill()
