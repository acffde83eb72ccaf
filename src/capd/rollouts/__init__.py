"""Graded episodes for a trainer: a stream of groups, single steps, and chats to fine-tune on."""

from capd.core.answer import Tokens
from capd.harnesses.agents.conversation import Sample
from capd.rollouts.chats import export_chat
from capd.rollouts.groups import Group, Rollout
from capd.rollouts.steps import reset
from capd.rollouts.streaming import stream
from capd.rollouts.token_loop import Sampler, token_agent

__all__ = [
    "Group",
    "Rollout",
    "Sample",
    "Sampler",
    "Tokens",
    "export_chat",
    "reset",
    "stream",
    "token_agent",
]
