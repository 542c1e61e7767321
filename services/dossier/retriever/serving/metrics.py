"""Metrics of requests and episodes. Every label has a fixed set of values, each exported from the start."""

from itertools import product
from typing import get_args

from prometheus_client import Counter, Gauge, Histogram

from dossier.api.retrieve import PolicyName, StopReason
from dossier.web.metrics import LATENCY_BUCKETS

RETRIEVE_SECONDS = Histogram(
    "dossier_retrieve_seconds",
    "A search, queue included. Cache hits are left out.",
    ["policy"],
    buckets=LATENCY_BUCKETS,
)
EPISODES = Counter("dossier_episodes_total", "Episodes that ended.", ["policy", "stop_reason"])
TURNS = Histogram(
    "dossier_episode_turns", "Turns in an episode.", ["policy"], buckets=(1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)
)
CONTEXT_TOKENS = Histogram(
    "dossier_episode_context_tokens",
    "The largest context of an episode that a model drove.",
    buckets=range(2_048, 32_769, 2_048),
)
CACHE = Counter("dossier_result_cache_total", "Lookups. A `shared` one joined a run in flight.", ["outcome"])
REJECTIONS = Counter("dossier_rejections_total", "Requests that admission answered with a 429.", ["reason"])
QUEUE_DEPTH = Gauge("dossier_queue_depth", "Episodes waiting for a slot.", ["lane"])
RUNNING = Gauge("dossier_running_episodes", "Episodes that hold a slot.", ["lane"])
SLOTS = Gauge("dossier_episode_slots", "Episodes that may run at once.", ["lane"])

for _policy, _reason in product(get_args(PolicyName), (*get_args(StopReason), "cancelled", "error")):
    EPISODES.labels(_policy, _reason)
    RETRIEVE_SECONDS.labels(_policy)
    TURNS.labels(_policy)
for _outcome in ("hit", "shared", "miss"):
    CACHE.labels(_outcome)
for _reason in ("queue_full", "deadline"):
    REJECTIONS.labels(_reason)
