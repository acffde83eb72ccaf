"""A small help desk. All its state is in desk.db, which it opens anew for each request."""

import contextlib
import os
import re
import sqlite3
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pages

LONGEST_FORM = 64 * 1024
TICKET_PATH = re.compile(r"/tickets/([0-9]{1,9})")
FILTERED = """
    SELECT * FROM tickets
    WHERE instr(lower(customer || ' ' || subject), lower(:search))
      AND :status IN ('any', status) AND :assignee IN ('any', assignee)
    ORDER BY id DESC
"""


@contextlib.contextmanager
def database():
    with contextlib.closing(sqlite3.connect("desk.db")) as db, db:
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA foreign_keys = ON")
        yield db


def find_ticket(db, path):
    if match := TICKET_PATH.fullmatch(path):
        return db.execute("SELECT * FROM tickets WHERE id = ?", [match[1]]).fetchone()
    return None


class HelpDesk(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        with database() as db:
            staff = [name for (name,) in db.execute("SELECT name FROM staff ORDER BY name")]
            if url.path == "/style.css":
                self.reply(Path("style.css").read_text(), "text/css")
            elif url.path == "/":
                filters = {name: query.get(name, "any") for name in ("status", "assignee")}
                filters["search"] = query.get("search", "").strip()
                page = re.fullmatch("[1-9][0-9]{0,5}", query.get("page", ""))
                tickets = db.execute(FILTERED, filters).fetchall()
                self.reply(pages.ticket_list(tickets, staff, filters, int(page[0]) if page else 1))
            elif ticket := find_ticket(db, url.path):
                notes = db.execute("SELECT text FROM notes WHERE ticket = ?", [ticket["id"]])
                self.reply(
                    pages.ticket(ticket, [text for (text,) in notes], staff, "saved" in query)
                )
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self):
        try:
            length = min(max(int(self.headers["Content-Length"] or 0), 0), LONGEST_FORM)
            form = dict(parse_qsl(self.rfile.read(length).decode()))
            with database() as db:
                if not (ticket := find_ticket(db, urlsplit(self.path).path)):
                    self.send_error(HTTPStatus.NOT_FOUND)
                    return
                change = "UPDATE tickets SET status = ?, assignee = ? WHERE id = ?"
                db.execute(change, [form.get("status"), form.get("assignee"), ticket["id"]])
                if note := form.get("note", "").strip():
                    db.execute("INSERT INTO notes VALUES (?, ?)", [ticket["id"], note])
        except (ValueError, sqlite3.IntegrityError):
            self.send_error(HTTPStatus.BAD_REQUEST, "Choose a status and an assignee")
            return
        self.send_response(HTTPStatus.SEE_OTHER)
        self.send_header("Location", f"/tickets/{ticket['id']}?saved=1")
        self.end_headers()

    def reply(self, text, kind="text/html"):
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    with database() as db:
        db.executescript(Path("schema.sql").read_text())
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), HelpDesk).serve_forever()
