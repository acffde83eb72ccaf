"""`import capd` loads the client on first use, so the whole of that is measured too."""

from benchmarks.results import AS_SHIPPED, WHOLE_CLIENT

IMPORTS = {
    AS_SHIPPED: "import capd",
    WHOLE_CLIENT: "from capd import connect; import capd.capabilities.shell.client",
}
