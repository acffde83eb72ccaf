"""The workbench's desktop tasks, in the L3afpad editor. They are graded from what it saved."""

import asyncio

import capd

PEOPLE = ("Ada", "Björn", "Chloé", "Dmitri", "Émile", "Farah", "Günter", "Hana", "Iñigo", "José")
CITIES = ("Århus", "Besançon", "Córdoba", "Kraków", "Lisboa", "Malmö", "Zürich", "Αθήνα", "Київ")


async def saved_lines(s, path):
    return (await s.files.read(path)).decode(errors="replace").strip().splitlines()


async def read_document(desktop):
    """The reference cannot read pixels, so it copies the text out."""
    (window,) = await desktop.windows()
    middle = window.x + window.width // 2, window.y + window.height // 2
    await desktop.click(*middle, screenshot=True)  # the editor loses keys while it handles a click
    await desktop.key("ctrl+a ctrl+c")
    return (await desktop.clipboard()).splitlines()


async def wait_for_title(desktop, wanted):
    async with asyncio.timeout(30):
        while not any(w.active and w.title == wanted for w in await desktop.windows()):
            await desktop.wait(0.1)


class MoveContact(capd.Task):
    """Correct one line of an open document, and save it."""

    async def setup(self, s):
        homes = {name: self.rng.choice(CITIES) for name in self.rng.sample(PEOPLE, 8)}
        await s.files.write("contacts.txt", "".join(f"{n}: {c}\n" for n, c in homes.items()))
        self.name = self.rng.choice(list(homes))
        self.city = homes[self.name] = self.rng.choice([c for c in CITIES if c != homes[self.name]])
        self.wanted = [f"{name}: {city}" for name, city in homes.items()]
        await s.desktop.launch(["l3afpad", "contacts.txt"])
        return (
            f"{self.name} has moved to {self.city}. Correct the list that is open in the editor, "
            "change nothing else, and save it."
        )

    async def grade(self, s, answer):
        return float(await saved_lines(s, "contacts.txt") == self.wanted)

    async def solve(self, s):
        names = [line.partition(":")[0] for line in await read_document(s.desktop)]
        await s.desktop.key("ctrl+Home" + " Down" * names.index(self.name) + " shift+End")
        await s.desktop.type(f"{self.name}: {self.city}")
        await s.desktop.key("ctrl+s")
        await wait_for_title(s.desktop, "contacts.txt")


class SaveOverdue(capd.Task):
    """Cut a document down, and save it under a new name through the file dialog."""

    async def setup(self, s):
        states = self.rng.sample(["overdue"] * 3 + ["paid"] * 4 + ["open"] * 3, 10)
        self.invoices = [
            f"{self.rng.randrange(1000, 9999)} {name} {self.rng.randrange(20, 900)} € {state}"
            for name, state in zip(PEOPLE, states, strict=True)
        ]
        self.copy = f"overdue-{self.rng.randrange(10, 99)}.txt"
        await s.files.write("invoices.txt", "\n".join(self.invoices) + "\n")
        await s.desktop.launch(["l3afpad", "invoices.txt"])
        return (
            "The editor shows invoices.txt. Save just the lines of the overdue invoices, in their "
            f"order, as /workspace/{self.copy}. Leave invoices.txt as it is."
        )

    async def grade(self, s, answer):
        if await saved_lines(s, "invoices.txt") != self.invoices:
            return capd.Grade(0.0, reason="invoices.txt was changed.")
        return float(await saved_lines(s, self.copy) == overdue(self.invoices))

    async def solve(self, s):
        await s.desktop.type("\n".join(overdue(await read_document(s.desktop))))
        await s.desktop.key("ctrl+shift+s")
        await wait_for_title(s.desktop, "Save As")
        await s.desktop.key("ctrl+a")
        await s.desktop.type(f"/workspace/{self.copy}", screenshot=True)
        await s.desktop.key("Enter")
        await wait_for_title(s.desktop, self.copy)


def overdue(lines):
    return [line for line in lines if line.endswith("overdue")]
