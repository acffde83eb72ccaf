"""Reference solutions. Each has what an agent has: the instruction, snapshots and actions."""

import re
from dataclasses import dataclass
from datetime import datetime

REFERENCES = {}
LINE = re.compile(
    r"- '?(?P<role>\w+)(?: \"(?P<name>.*?)\")?.*?\[ref=(?P<ref>\w+)\]"
    r"(?:.*?\[box=(?P<box>[-\d,.]+)\])?[^:\n]*(?:: (?P<text>.*))?"
)


@dataclass
class Node:
    ref: str
    name: str
    """Its accessible name, or else its text."""
    centre: tuple[float, float]


class Page:
    def __init__(self, browser):
        self.browser = browser

    async def nodes(self, role, name=None):
        found = []
        for line in LINE.finditer(await self.browser.snapshot(boxes=True)):
            label = line["name"] or (line["text"] or "").strip('"')
            if line["role"] == role and name in (None, label):
                x, y, width, height = map(float, line["box"].split(","))
                found.append(Node(line["ref"], label, (x + width / 2, y + height / 2)))
        return found

    async def element(self, role, name=None, index=0):
        return self.browser.element((await self.nodes(role, name))[index].ref)

    async def click(self, role, name=None, index=0):
        await (await self.element(role, name, index)).click()

    async def submit(self, *texts):
        """Fills the last text boxes, and presses the last button."""
        for index, text in enumerate(texts, -len(texts)):
            await (await self.element("textbox", index=index)).fill(str(text))
        await self.click("button", index=-1)


def solves(*pages):
    def register(reference):
        REFERENCES.update(dict.fromkeys(pages, reference))
        return reference

    return register


def quoted(instruction):
    return re.findall(r'"(.*?)"', instruction)


def numbers(text):
    return [int(number) for number in re.findall(r"-?\d+", text)]


def selection(instruction):
    listed = re.match(r"Select (.*?) (?:from the|and click)", instruction)[1]
    return [] if listed == "nothing" else listed.split(", ")


@solves("click-test", "click-dialog")
async def click_the_only_button(page, instruction):
    await page.click("button")


@solves("click-button", "unicode-test")
async def click_a_named_button(page, instruction):
    await page.click("button", *quoted(instruction))


@solves("click-dialog-2")
async def click_in_a_dialog(page, instruction):
    (name,) = quoted(instruction)
    await page.click("button", "Close" if name == "x" else name)


@solves("click-link")
async def click_a_link(page, instruction):
    await page.click("link", *quoted(instruction))


@solves("click-tab")
async def click_a_tab(page, instruction):
    await page.click("link", f"Tab #{numbers(instruction)[0]}")


@solves("click-collapsible", "click-collapsible-nodelay")
async def expand_a_section(page, instruction):
    await page.click("tab")
    await page.submit()


@solves("click-checkboxes", "click-checkboxes-transfer")
async def tick_boxes(page, instruction):
    for name in selection(instruction):
        await page.click("checkbox", name)
    await page.submit()


@solves("click-option")
async def choose_a_radio_button(page, instruction):
    await page.click("radio", *selection(instruction))
    await page.submit()


@solves("choose-list")
async def choose_from_a_menu(page, instruction):
    await (await page.element("combobox")).select(*selection(instruction))
    await page.submit()


@solves("click-scroll-list")
async def choose_from_a_list(page, instruction):
    await (await page.element("listbox")).select(*selection(instruction))
    await page.submit()


@solves("focus-text", "focus-text-2")
async def focus_a_box(page, instruction):
    await page.click("textbox", index=(numbers(instruction) or [1])[0] - 1)


@solves("enter-text", "enter-text-dynamic", "login-user")
async def enter_what_is_quoted(page, instruction):
    await page.submit(*quoted(instruction))


@solves("enter-text-2")
async def enter_in_one_case(page, instruction):
    (text,) = quoted(instruction)
    await page.submit(text.lower() if "lower case" in instruction else text.upper())


@solves("enter-password")
async def enter_twice(page, instruction):
    await page.submit(*quoted(instruction) * 2)


@solves("enter-date")
async def enter_a_date(page, instruction):
    await page.submit(datetime.strptime(instruction.split()[1], "%m/%d/%Y").date())


@solves("read-table")
async def read_a_table(page, instruction):
    cells = [cell.name for cell in await page.nodes("cell")]
    wanted = re.search("value of (.*) into", instruction)[1]
    await page.submit(cells[cells.index(wanted) + 1])


@solves("find-word")
async def find_a_word(page, instruction):
    words = (await page.nodes("paragraph"))[0].name.split()
    await page.submit(words[(numbers(instruction) or [0])[0] - 1].strip(".,"))


@solves("simple-arithmetic")
async def calculate(page, instruction):
    left, sign, right = re.search(r"(\d+) (.) (\d+) =", await page.browser.text()).groups()
    a, b = int(left), int(right)
    await page.submit({"+": a + b, "-": a - b}.get(sign, a * b))


@solves("copy-paste")
async def copy_by_keyboard(page, instruction):
    empty, source = sorted(await page.nodes("textbox"), key=lambda box: box.name)
    for box, keys in ((source, "ctrl+a ctrl+c"), (empty, "ctrl+v")):
        await page.browser.click(*box.centre)
        await page.browser.key(keys)
    await page.submit()


@solves("use-spinner")
async def turn_a_spinner(page, instruction):
    (wanted,) = numbers(instruction)
    up, down, _ = await page.nodes("button")
    for _ in range(abs(wanted)):
        await page.browser.click(*(up if wanted > 0 else down).centre)
    await page.submit()


@solves("drag-box")
async def drag_a_box(page, instruction):
    (small,), (large,) = await page.nodes("generic", "s"), await page.nodes("generic", "L")
    await page.browser.drag([small.centre, large.centre])
    await page.submit()
