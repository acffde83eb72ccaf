"""Key names, as xdotool, Playwright and pyautogui spell them."""

import difflib
import re
import unicodedata
from dataclasses import dataclass

from capd.core.errors import InvalidArgument


@dataclass(frozen=True)
class Key:
    name: str
    """A character, or the DOM's name for the key, such as "Enter"."""
    keysym: int
    """X11's number for it."""
    code: str = ""
    """The DOM's name for its place on a US keyboard, if it has one."""
    virtual_key: int = 0
    """The DOM's `keyCode`."""
    shifted: bool = False
    """It is what its place gives with Shift held."""

    @property
    def place(self) -> str:
        """The same for "a" and "A", which are one key."""
        return self.code or self.name


# name, code, virtual key, keysym, other spellings
_NAMED = (
    ("Shift", "ShiftLeft", 16, 0xFFE1, "shift_l"),
    ("Shift", "ShiftRight", 16, 0xFFE2, "shift_r"),
    ("Control", "ControlLeft", 17, 0xFFE3, "ctrl ctrlleft ctrl_l control_l controlormeta"),
    ("Control", "ControlRight", 17, 0xFFE4, "ctrlright ctrl_r control_r"),
    ("Alt", "AltLeft", 18, 0xFFE9, "alt_l option optionleft"),
    ("Alt", "AltRight", 18, 0xFFEA, "alt_r optionright"),
    ("Meta", "MetaLeft", 91, 0xFFEB, "meta_l super super_l win winleft windows cmd command"),
    ("Meta", "MetaRight", 92, 0xFFEC, "meta_r super_r winright"),
    ("AltGraph", "", 225, 0xFE03, "altgr iso_level3_shift"),
    ("Enter", "Enter", 13, 0xFF0D, "return"),
    ("Enter", "NumpadEnter", 13, 0xFF8D, "kp_enter"),
    ("Tab", "Tab", 9, 0xFF09, ""),
    ("Backspace", "Backspace", 8, 0xFF08, ""),
    ("Escape", "Escape", 27, 0xFF1B, "esc"),
    ("Delete", "Delete", 46, 0xFFFF, "del kp_delete"),
    ("Insert", "Insert", 45, 0xFF63, "ins kp_insert"),
    ("Home", "Home", 36, 0xFF50, "kp_home"),
    ("End", "End", 35, 0xFF57, "kp_end"),
    ("PageUp", "PageUp", 33, 0xFF55, "pgup prior kp_prior kp_page_up"),
    ("PageDown", "PageDown", 34, 0xFF56, "pgdn next kp_next kp_page_down"),
    ("ArrowLeft", "ArrowLeft", 37, 0xFF51, "left kp_left"),
    ("ArrowUp", "ArrowUp", 38, 0xFF52, "up kp_up"),
    ("ArrowRight", "ArrowRight", 39, 0xFF53, "right kp_right"),
    ("ArrowDown", "ArrowDown", 40, 0xFF54, "down kp_down"),
    ("CapsLock", "CapsLock", 20, 0xFFE5, ""),
    ("NumLock", "NumLock", 144, 0xFF7F, ""),
    ("ScrollLock", "ScrollLock", 145, 0xFF14, ""),
    ("Pause", "Pause", 19, 0xFF13, "break"),
    ("PrintScreen", "PrintScreen", 44, 0xFF61, "print prtsc prtscr prntscrn"),
    ("ContextMenu", "ContextMenu", 93, 0xFF67, "menu apps"),
    ("Help", "Help", 47, 0xFF6A, ""),
    ("Clear", "", 12, 0xFF0B, ""),
    ("BrowserBack", "BrowserBack", 166, 0x1008FF26, "xf86back"),
    ("BrowserForward", "BrowserForward", 167, 0x1008FF27, "xf86forward"),
    ("BrowserRefresh", "BrowserRefresh", 168, 0x1008FF73, "xf86reload xf86refresh"),
    ("BrowserStop", "BrowserStop", 169, 0x1008FF28, "xf86stop"),
    ("BrowserSearch", "BrowserSearch", 170, 0x1008FF1B, "xf86search"),
    ("BrowserHome", "BrowserHome", 172, 0x1008FF18, "xf86homepage"),
    ("AudioVolumeMute", "AudioVolumeMute", 173, 0x1008FF12, "volumemute xf86audiomute"),
    ("AudioVolumeDown", "AudioVolumeDown", 174, 0x1008FF11, "volumedown xf86audiolowervolume"),
    ("AudioVolumeUp", "AudioVolumeUp", 175, 0x1008FF13, "volumeup xf86audioraisevolume"),
    ("MediaTrackNext", "MediaTrackNext", 176, 0x1008FF17, "nexttrack xf86audionext"),
    ("MediaTrackPrevious", "MediaTrackPrevious", 177, 0x1008FF16, "prevtrack xf86audioprev"),
    ("MediaStop", "MediaStop", 178, 0x1008FF15, "stop xf86audiostop"),
    ("MediaPlayPause", "MediaPlayPause", 179, 0x1008FF14, "playpause xf86audioplay"),
    ("*", "NumpadMultiply", 106, 0xFFAA, "multiply kp_multiply"),
    ("+", "NumpadAdd", 107, 0xFFAB, "add kp_add"),
    ("-", "NumpadSubtract", 109, 0xFFAD, "subtract kp_subtract"),
    (".", "NumpadDecimal", 110, 0xFFAE, "decimal kp_decimal"),
    ("/", "NumpadDivide", 111, 0xFFAF, "divide kp_divide"),
    *((str(n), f"Numpad{n}", 96 + n, 0xFFB0 + n, f"num{n} kp_{n}") for n in range(10)),
    *((f"F{n}", f"F{n}", 111 + n, 0xFFBD + n, "") for n in range(1, 25)),
)
_DIGIT_SIGNS = "parenright exclam at numbersign dollar percent asciicircum ampersand asterisk"
# characters without and with Shift, code, virtual key, X11's names for them
_PRINTING = (
    (" ", "Space", 32, "spacebar"),
    ("`~", "Backquote", 192, "grave asciitilde"),
    ("-_", "Minus", 189, "minus underscore"),
    ("=+", "Equal", 187, "equals plus"),
    ("[{", "BracketLeft", 219, "bracketleft braceleft"),
    ("]}", "BracketRight", 221, "bracketright braceright"),
    ("\\|", "Backslash", 220, "backslash bar"),
    (";:", "Semicolon", 186, "semicolon colon"),
    ("'\"", "Quote", 222, "apostrophe quotedbl"),
    (",<", "Comma", 188, "comma less"),
    (".>", "Period", 190, "period greater"),
    ("/?", "Slash", 191, "slash question"),
    *(
        (f"{n}{')!@#$%^&*('[n]}", f"Digit{n}", 48 + n, f"{n} {sign}")
        for n, sign in enumerate([*_DIGIT_SIGNS.split(), "parenleft"])
    ),
    *((chr(n + 32) + chr(n), f"Key{chr(n)}", n, "") for n in range(65, 91)),
)
_SIGNS = {"ssharp": "ß", "eurosign": "€", "sterling": "£", "yen": "¥", "degree": "°"}
_ACCENTS = {"ring": "RING ABOVE", "slash": "STROKE"}
_MOST_KEYS = 1000


def _folded(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _tables() -> tuple[dict[str, Key], dict[str, Key]]:
    by_name: dict[str, Key] = {}
    by_character: dict[str, Key] = {}
    for name, code, virtual_key, keysym, others in _NAMED:
        for spelling in filter(None, (name, code, *others.split())):
            by_name.setdefault(_folded(spelling), Key(name, keysym, code, virtual_key))
    for characters, code, virtual_key, others in _PRINTING:
        keys = [Key(c, ord(c), code, virtual_key, c != characters[0]) for c in characters]
        by_character.update(zip(characters, keys, strict=True))
        by_name.update(zip([code.lower(), *others.split()], [keys[0], *keys], strict=False))
    by_character |= {"\n": by_name["enter"], "\r": by_name["enter"], "\t": by_name["tab"]}
    by_character |= {"\b": by_name["backspace"], "\x1b": by_name["escape"]}
    return by_name, by_character


_BY_NAME, _BY_CHARACTER = _tables()
_WITH_SHIFT = {key.code: key for key in _BY_CHARACTER.values() if key.shifted}
SHIFT = _BY_NAME["shift"]


def for_character(character: str) -> Key:
    if key := _BY_CHARACTER.get(character):
        return key
    number = ord(character)
    if unicodedata.category(character) in ("Cc", "Cs"):
        raise InvalidArgument(
            f"No key types the control character U+{number:04X}. Press keys by name, as in ctrl+c."
        )
    return Key(character, number if number < 0x100 else 0x1000000 + number)


def with_shift(key: Key) -> Key:
    """What the key gives while Shift is held."""
    return _WITH_SHIFT.get(key.code, key)


def parse(keys: str) -> list[list[Key]]:
    """ "ctrl+a Delete" as two chords, each in the order in which its keys go down."""
    if len(keys) == 1:
        return [_chord([keys])]
    if not keys.strip() or len(keys) > 16 * _MOST_KEYS:
        raise InvalidArgument(f'Name from 1 to {_MOST_KEYS} keys, such as "Enter" or "ctrl+a".')
    joined = re.sub(r"(?i)\b(page|arrow|caps|num) (?=up|down|left|right|lock)", r"\1", keys)
    chords = re.sub(r"(?<=[^ +]) ?\+ ?(?=\S)", "+", " ".join(joined.split())).split()
    return [_chord(_names(chord)) for chord in chords]


def _names(chord: str) -> list[str]:
    if not re.fullmatch(r"(\+|[^+]+)(\+(\+|[^+]+))*", chord):
        raise InvalidArgument(f'{chord!r:.80} lacks a key beside a "+". Write it as in "ctrl+a".')
    return re.findall(r"(\+|[^+]+)\+?", chord)


def _chord(names: list[str]) -> list[Key]:
    keys = [_named(name) for name in names]
    if any(key.name in ("Control", "Alt", "Meta") for key in keys):
        # "Control+A" selects all, as "ctrl+a" does. Whoever wants Shift as well names it.
        keys = [for_character(k.name.lower()) if k.code.startswith("Key") else k for k in keys]
    if any(key.shifted for key in keys) and not any(key.name == "Shift" for key in keys):
        keys.insert(0, SHIFT)
    return list({key.place: key for key in keys}.values())


def _named(name: str) -> Key:
    if len(name) == 1:
        return for_character(name)
    if key := _BY_NAME.get(_folded(name)):
        return key
    if character := _character_called(name):
        return for_character(character)
    near = difflib.get_close_matches(_folded(name)[:40], _BY_NAME, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    raise InvalidArgument(
        f"There is no key {name!r:.80}.{hint} Keys are named as in Enter, Page_Down, F5 or "
        "ctrl+shift+t. To enter text, use type."
    )


def _character_called(name: str) -> str | None:
    """X11's names beyond ASCII: U0436, eacute, Cyrillic_zhe."""
    if re.fullmatch(r"U[0-9A-Fa-f]{4,5}", name):
        return chr(int(name[1:], 16))
    if match := re.fullmatch(r"(Cyrillic|Greek)_([A-Za-z]+)", name):
        script, letter, accent = match[1], match[2], ""
    elif match := re.fullmatch(r"([A-Za-z])([a-z]{4,})", name):
        script, letter, accent = "Latin", match[1], f" WITH {_ACCENTS.get(match[2], match[2])}"
    else:
        return _SIGNS.get(name.lower())
    case = "CAPITAL" if letter[0].isupper() else "SMALL"
    try:
        return unicodedata.lookup(f"{script} {case} LETTER {letter}{accent}".upper())
    except KeyError:
        return _SIGNS.get(name.lower())
