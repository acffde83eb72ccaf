"""The release, and the wire versions that it speaks."""

__version__ = "0.1.0"

# Releases work together for as long as their ranges of wire versions overlap. WIRE goes up when
# a client comes to need something new of a daemon, or the reverse.
WIRE = 1
OLDEST_WIRE = 1
