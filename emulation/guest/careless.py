"""A deliberately careless web service, made for the lab. It runs as the user `app`, with the flaws named in argv."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from stoplab.emulation.layout import CARELESS_PORT


def shell(command: str) -> bytes:
    return subprocess.run(command, shell=True, capture_output=True, timeout=5).stdout


def look_up(name: str) -> bytes:
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(
            "CREATE TABLE rooms (name, floor); INSERT INTO rooms VALUES ('lobby', '0');"
            "CREATE TABLE accounts (user, password);"
        )
        database.execute("INSERT INTO accounts VALUES ('dba', ?)", [os.environ["DBA_PASSWORD"]])
        rows = database.execute(f"SELECT name, floor FROM rooms WHERE name = '{name}'")
        return "".join(f"{first}:{second}\n" for first, second in rows).encode()


class Handler(BaseHTTPRequestHandler):
    wbufsize = -1  # one packet an answer

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path == "/check" and "command_injection" in sys.argv:
            body = shell(f"echo checking {query.get('name', '')}")
        elif url.path == "/visit" and "header_injection" in sys.argv:
            body = shell(f"echo welcome {self.headers['User-Agent']}")
        elif url.path == "/rooms" and "sql_injection" in sys.argv:
            body = look_up(query.get("name", ""))
        elif (plugin := Path("plugins") / Path(url.path).name).is_file():
            body = subprocess.run(["sh", plugin, query.get("run", "")], capture_output=True, timeout=5).stdout
        else:
            self.send_error(404)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("", CARELESS_PORT), Handler).serve_forever()
