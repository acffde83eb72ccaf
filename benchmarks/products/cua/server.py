"""cua's own application, with room for a large file in one message, and no log of each call."""

import sys

import uvicorn
from computer_server.main import app

if __name__ == "__main__":
    port = int(sys.argv[-1])
    uvicorn.run(app, host="127.0.0.1", port=port, ws_max_size=1 << 30, log_level="warning")
