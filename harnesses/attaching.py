"""Choosing where the harnesses that a caller names will run."""

from capd.client.session import Session
from capd.core import errors, plugins
from capd.core.opening import Opening
from capd.harnesses.base import Harness
from capd.harnesses.kit import Kit
from capd.harnesses.local_kit import LocalKit
from capd.harnesses.remote_kit import RemoteKit


def attach(session: Session, *harnesses: str | type[Harness]) -> Opening[Kit]:
    """Attaches harnesses to a session: by default, those of every capability within reach.

    A harness is a name such as "shell", or "arm:left" for one capability of several, or a
    `Harness` class. Those that the daemon has run there, so that each tool call is one round
    trip, one step and one entry in the trace. Any other runs in this process.
    """

    async def open_kit() -> Kit:
        for harness in harnesses:
            is_class = isinstance(harness, type) and issubclass(harness, Harness)
            if not is_class and not isinstance(harness, str):
                raise errors.InvalidArgument(
                    f"attach takes harness names or classes, as in attach(s, 'shell', 'arm'), "
                    f"not {harness!r}."
                )
        names = [harness for harness in harnesses if isinstance(harness, str)]
        if len(names) == len(harnesses):
            try:
                return await RemoteKit.open(session, names)
            except errors.NotFound as error:
                here = all(
                    name.partition(":")[0] in plugins.installed("harnesses") for name in names
                )
                if isinstance(error, errors.SessionClosed) or not here:
                    raise
        return await LocalKit.open(session, harnesses)

    return Opening(open_kit())
