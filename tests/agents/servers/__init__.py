"""Local stand-ins for the providers. They reply from a script, and refuse what real ones would."""

from tests.agents.servers.anthropic import MessagesServer
from tests.agents.servers.base import HANG, KEY, Fails, Raw, Reply, ScriptedServer, Use, shell
from tests.agents.servers.gemini import GeminiServer
from tests.agents.servers.openai import ChatServer, ResponsesServer

__all__ = ["HANG", "KEY", "SERVERS", "Fails", "Raw", "Reply", "ScriptedServer", "Use", "shell"]

SERVERS = {
    "anthropic": MessagesServer,
    "chat": ChatServer,
    "gemini": GeminiServer,
    "openai": ResponsesServer,
}
