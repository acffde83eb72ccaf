"""The help desk's HTML."""

from html import escape
from urllib.parse import urlencode

STATUSES = ("open", "waiting", "closed")
PAGE_SIZE = 10


def ticket_list(tickets, staff, filters, page):
    rows = "".join(
        f"""<tr><td>{t["id"]}</td><td><a href="/tickets/{t["id"]}">{escape(t["subject"])}</a></td>
        <td>{escape(t["customer"])}</td><td>{t["opened"]}</td><td>{_badge(t["status"])}</td>
        <td>{escape(t["assignee"])}</td></tr>"""
        for t in tickets[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    )
    last = max(1, -(-len(tickets) // PAGE_SIZE))
    links = "".join(
        f'<a href="/?{escape(urlencode({**filters, "page": target}))}">{label}</a>'
        for label, target in (("Previous", page - 1), ("Next", page + 1))
        if 1 <= target <= last
    )
    return _page(
        "Tickets",
        f"""<form class="row" action="/">
          <input name="search" aria-label="Search" placeholder="Search by customer or subject"
            value="{escape(filters["search"])}">
          {_choice("status", ("any", *STATUSES), filters["status"])}
          {_choice("assignee", ("any", *staff), filters["assignee"])}
          <button>Filter</button>
        </form>
        <table>
          <tr><th>No.</th><th>Subject</th><th>Customer</th><th>Opened</th><th>Status</th>
          <th>Assignee</th></tr>{rows}
        </table>
        <nav class="row"><span>{len(tickets)} found, page {page} of {last}</span>{links}</nav>""",
    )


def ticket(t, notes, staff, saved):
    listed = "".join(f"<p>{escape(note)}</p>" for note in notes)
    return _page(
        f"Ticket {t['id']}: {t['subject']}",
        f"""{'<p class="saved" role="status">Saved.</p>' if saved else ""}
        <div class="columns">
          <section class="card">
            <p class="quiet">From {escape(t["customer"])}, {t["opened"]} {_badge(t["status"])}</p>
            <p>{escape(t["message"])}</p>
            <h2>Notes</h2>{listed or '<p class="quiet">None yet.</p>'}
          </section>
          <form class="card stack" method="post">
            {_choice("status", STATUSES, t["status"])}
            {_choice("assignee", staff, t["assignee"])}
            <label for="note">Add a note</label><textarea id="note" name="note" rows="3"></textarea>
            <button>Save</button>
          </form>
        </div>
        <p><a href="/">All tickets</a></p>""",
    )


def _page(title, body):
    return f"""<!doctype html><html lang="en"><meta charset="utf-8">
    <title>{escape(title)} - Help desk</title>
    <link rel="stylesheet" href="/style.css"><link rel="icon" href="data:,">
    <header><a href="/">Help desk</a></header><main><h1>{escape(title)}</h1>{body}</main></html>"""


def _choice(name, options, chosen):
    listed = "".join(
        f"<option{' selected' * (option == chosen)}>{escape(option)}</option>" for option in options
    )
    label = f'<label for="{name}">{name.title()}</label>'
    return f'{label}<select id="{name}" name="{name}">{listed}</select>'


def _badge(status):
    return f'<span class="status {status}">{status}</span>'
