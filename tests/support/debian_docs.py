"""Twenty real pages with their assets, from the documentation packages of Debian 12."""

import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from tests.support.programs import find_program

PACKAGES = """apache2-doc debian-reference-common debian-reference-en developers-reference git-doc
libjs-sphinxdoc maint-guide postgresql-doc-15 python-django-doc python-flask-doc python-pil-doc
python-requests-doc sqlite3-doc sphinx-rtd-theme-common fonts-font-awesome fonts-lato"""
PAGES = """
doc/python-django-doc/html/intro/tutorial02.html doc/python-django-doc/html/ref/contrib/admin/actions.html
debian-reference/ch01.en.html debian-reference/ch05.en.html doc/sqlite3/index.html doc/sqlite3/wal.html
doc/sqlite3/lang_select.html doc/sqlite3/queryplanner.html doc/apache2-doc/manual/en/rewrite/intro.html
doc/apache2-doc/manual/en/filter.html doc/python-flask-doc/html/index.html
doc/python-flask-doc/html/tutorial/index.html doc/git-doc/git-rebase.html
doc/python-requests-doc/html/index.html doc/python-pil-doc/html/reference/ImageDraw.html
doc/python-pil-doc/html/handbook/text-anchors.html doc/postgresql-doc-15/html/gin-implementation.html
doc/postgresql-doc-15/html/datatype-numeric.html doc/maint-guide/html/first.en.html
developers-reference/pkgs.html"""


def serve_documentation(directory):
    """Unpack the packages under `directory`, and return a started server of their /usr/share."""
    subprocess.run([find_program("apt-get"), "download", "-qq", *PACKAGES.split()], cwd=directory, check=True)
    for package in directory.glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, directory], check=True)
    handler = partial(SimpleHTTPRequestHandler, directory=directory / "usr/share")
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    Thread(target=server.serve_forever, daemon=True).start()
    return server
