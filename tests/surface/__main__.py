"""`python -m tests.surface` writes the pins anew and says what changed. It leaves stored/ alone."""

from tests.surface.pinning import SURFACES, difference, pin_of

for surface, describe in SURFACES.items():
    pin, found = pin_of(surface), list(describe())
    changes = difference(pin.read_text().splitlines(), found)
    pin.write_text("".join(f"{line}\n" for line in found))
    print(f"{pin.name}: {len(found)} lines", changes or "Unchanged.", sep="\n")
