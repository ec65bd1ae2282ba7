import re
import ssl
import subprocess

from tests.support.ports import free_port, is_listening
from tests.support.programs import program
from tests.support.server import ROOT
from tests.support.waiting import wait_until

_TEMPORARY = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]


class Nginx:
    """The proxy that docs/deployment.md describes, on loopback, in front of two ports."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.upstream_ports = [free_port(), free_port()]
        self.url = f"https://127.0.0.1:{self.port}"

    def __enter__(self):
        self.folder.mkdir(parents=True)
        request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=test"
        command = [program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(command, cwd=self.folder, capture_output=True, check=True)
        self.trust = ssl.create_default_context(cafile=self.folder / "certificate.pem")
        (self.folder / "nginx.conf").write_text(self._configuration())
        command = [program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "error.log"]
        self._process = subprocess.Popen(command)
        wait_until(lambda: is_listening(self.port), what="nginx")
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()

    def _configuration(self):
        [site] = re.findall(r"```nginx\n(.+?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
        here = {
            ":8000 ": f":{self.upstream_ports[0]} ",
            ":8001 ": f":{self.upstream_ports[1]} ",
            "listen 443 ": f"listen 127.0.0.1:{self.port} ",
            "/etc/ssl/ctxadmin": str(self.folder),
        }
        for documented, actual in here.items():
            assert documented in site
            site = site.replace(documented, actual)
        paths = "".join(f"{name}_temp_path {name};\n" for name in _TEMPORARY)
        return (
            f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {paths}{site} }}"
        )
