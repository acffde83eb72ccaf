"""The workbench's browser tasks, on a help desk. They are graded from the app's own database."""

import contextlib
import re
import sqlite3
from datetime import date, timedelta
from pathlib import Path

import capd
from capd.capabilities import App

FILES = Path(__file__).parent / "helpdesk"
PORT = 7410
HELP_DESK = App(["python3", "server.py"], port=PORT, files=FILES, on_demand=True)

STAFF = ("Amara", "Bruno", "Greta", "Kenji", "Noor")
CUSTOMERS = (
    *("Alice Moreau", "Ben Okafor", "Carla Ruiz", "Dev Patel", "Elif Kaya", "Finn Larsen"),
    *("Gita Rao", "Hugo Silva", "Ines Weber", "Jon Novak", "Kim Nguyen", "Lena Fischer"),
)
COMPLAINTS = {
    "Parcel has not arrived": "I am still waiting for order {}. The tracking page has not changed.",
    "Damaged on arrival": "The box of order {} was crushed, and the contents are cracked.",
    "Wrong item sent": "Order {} came today, but it is not what I asked for.",
    "Charged twice": "My card statement shows two payments for order {}.",
    "Question about a return": "How do I send back part of order {}?",
    "Invoice needed": "Could you send me an invoice for order {}?",
}


def draw_tickets(rng):
    """By number, oldest first. Each is about an order of its own."""
    first, day = rng.randrange(1000, 8000), date(2025, 1, 1) + timedelta(rng.randrange(200))
    tickets = {}
    for number, order in enumerate(rng.sample(range(10_000, 100_000), 36), first):
        day += timedelta(rng.randint(1, 3))
        subject = rng.choice(list(COMPLAINTS))
        tickets[number] = {
            "id": number,
            "opened": day.isoformat(),
            "customer": rng.choice(CUSTOMERS),
            "subject": subject,
            "message": COMPLAINTS[subject].format(order),
            "status": rng.choice(("open", "waiting", "closed")),
            "assignee": rng.choice(STAFF),
        }
    return tickets


async def open_desk(s, tickets):
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript((FILES / "schema.sql").read_text())
        db.executemany("INSERT INTO staff VALUES (?)", zip(STAFF))
        columns = ":id, :opened, :customer, :subject, :message, :status, :assignee"
        db.executemany(f"INSERT INTO tickets VALUES ({columns})", tickets.values())
        db.commit()
        await s.app.files.write("desk.db", db.serialize())
    await s.browser.goto(f"http://localhost:{PORT}/")


async def read_desk(s):
    """The tickets by number, and the notes as (number, text)."""
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(await s.app.files.read("desk.db"))
        notes = db.execute("SELECT * FROM notes").fetchall()
        db.row_factory = sqlite3.Row
        return {row["id"]: dict(row) for row in db.execute("SELECT * FROM tickets")}, notes


def judge(tickets, wanted):
    if wrong := [str(number) for number in wanted if tickets[number] != wanted[number]]:
        return capd.Grade(0.0, reason=f"These tickets are not as asked: {', '.join(wrong)}.")
    return capd.Grade(1.0)


async def listed_tickets(browser):
    """Applies the filter form, and gives the path of each ticket found, newest first."""
    await browser.by_role("button", "Filter").click()
    paths = []
    while True:
        snapshot = await browser.snapshot()
        paths += re.findall(r"/tickets/\d+", snapshot)
        if 'link "Next"' not in snapshot:
            return paths
        await browser.by_role("link", "Next").click()


class ReassignTickets(capd.Task):
    """Find one person's open tickets in a list of several pages, and reassign each."""

    async def setup(self, s):
        tickets = draw_tickets(self.rng)
        self.leaving, self.taking = self.rng.sample(STAFF, 2)
        for ticket in tickets.values():
            if ticket["assignee"] == self.leaving and ticket["status"] == "open":
                ticket["status"] = "waiting"
        chosen = self.rng.sample(list(tickets), self.rng.randint(2, 3))
        for number in chosen:
            tickets[number] |= {"assignee": self.leaving, "status": "open"}
        await open_desk(s, tickets)
        self.wanted = tickets | {n: tickets[n] | {"assignee": self.taking} for n in chosen}
        return (
            f"{self.leaving} is going on leave. In the help desk that is open in the browser, give "
            f"{self.taking} each of {self.leaving}'s tickets whose status is open. Change nothing "
            "else."
        )

    async def grade(self, s, answer):
        tickets, _ = await read_desk(s)
        return judge(tickets, self.wanted)

    async def solve(self, s):
        await s.browser.by_role("combobox", "Status").select("open")
        await s.browser.by_role("combobox", "Assignee").select(self.leaving)
        for path in await listed_tickets(s.browser):
            await s.browser.goto(f"http://localhost:{PORT}{path}")
            await s.browser.by_role("combobox", "Assignee").select(self.taking)
            await s.browser.by_role("button", "Save").click()


class CloseDuplicate(capd.Task):
    """Read a customer's tickets, find the two about one order, and close the later with a note."""

    async def setup(self, s):
        tickets = draw_tickets(self.rng)
        self.customer = self.rng.choice(CUSTOMERS)
        theirs = self.rng.sample(list(tickets), 3)
        for number in theirs:
            tickets[number] |= {"customer": self.customer, "status": "open"}
        self.original, self.duplicate = sorted(theirs[:2])
        order = re.search(r"\d+", tickets[self.original]["message"])[0]
        later = tickets[self.duplicate]
        later["message"] = COMPLAINTS[later["subject"]].format(order)
        await open_desk(s, tickets)
        self.wanted = tickets | {self.duplicate: later | {"status": "closed"}}
        return (
            f"In the help desk that is open in the browser, {self.customer} has two tickets about "
            'the same order. Close the later one, with the note "Duplicate of N", where N is the '
            "earlier ticket's number. Change nothing else."
        )

    async def grade(self, s, answer):
        tickets, notes = await read_desk(s)
        named = {(number, *re.findall(r"\d+", text)) for number, text in notes}
        if named != {(self.duplicate, str(self.original))}:
            reason = f"Only ticket {self.duplicate} should have a note, naming {self.original}."
            return capd.Grade(0.0, reason=reason)
        return judge(tickets, self.wanted)

    async def solve(self, s):
        await s.browser.by_role("textbox", "Search").fill(self.customer)
        earliest = {}
        for path in reversed(await listed_tickets(s.browser)):
            await s.browser.goto(f"http://localhost:{PORT}{path}")
            order = re.search(r"[Oo]rder (\d+)", await s.browser.text())[1]
            if order in earliest:
                break
            earliest[order] = path.rpartition("/")[2]
        await s.browser.by_role("combobox", "Status").select("closed")
        note = s.browser.by_role("textbox", "Add a note")
        await note.fill(f"Duplicate of {earliest[order]}")
        await s.browser.by_role("button", "Save").click()
