"""`browser-use:MODEL`: the browser-use library, in a process and an environment of its own."""
