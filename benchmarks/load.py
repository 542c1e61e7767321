"""A load generator for your own Dossier: what completes, what is refused, and how long each takes.

    python -m benchmarks.load http://127.0.0.1:8001 questions.txt --collection hr --clients 4
    python -m benchmarks.load http://127.0.0.1:8001 questions.txt --collection hr --rate 2

The file has a question on each line. `--clients` keeps that many requests open, which finds a box's capacity. `--rate`
sends requests at random moments whatever the replies, as users do, which shows how it copes with more than that. The
result cache is bypassed, and the key is read from DOSSIER_API_KEY. With `--route answer`, against an answerer, every
request spends the answer model's tokens.
"""

import argparse
import asyncio
import os
import random
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import get_args

import httpx2

from dossier.api.retrieve import PolicyName


@dataclass(frozen=True)
class Sample:
    sent: float
    """Seconds into the run."""
    seconds: float
    status: int
    """0 where no reply came."""
    outcome: str
    """The policy and stop reason, or the error's code."""
    usage: dict


class Load:
    def __init__(self, url: str, questions: Iterable[str], fields: dict, key: str | None = None) -> None:
        self._url, self._questions, self._fields = url, cycle(questions), {"cache": False} | fields
        self._http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=2 * fields["deadline_s"] + 10,
            limits=httpx2.Limits(max_connections=None),
            trust_env=False,
            verify=httpx2.create_ssl_context(),
        )
        self._began = 0.0

    async def with_clients(self, clients: int, seconds: float) -> list[Sample]:
        samples = []

        async def client() -> None:
            while self._now() < seconds:
                samples.append(await self._send())
                if samples[-1].status != 200:
                    await asyncio.sleep(1)

        self._began = time.monotonic()
        async with self._http:
            await asyncio.gather(*(client() for _ in range(clients)))
        return samples

    async def at_rate(self, rate: float, seconds: float) -> list[Sample]:
        chance = random.Random(0)
        return await self.at_moments(sorted(chance.uniform(0, seconds) for _ in range(max(1, round(rate * seconds)))))

    async def at_moments(self, moments: Iterable[float]) -> list[Sample]:
        self._began, requests = time.monotonic(), []
        async with self._http:
            for moment in moments:
                await asyncio.sleep(moment - self._now())
                requests.append(asyncio.create_task(self._send()))
            return await asyncio.gather(*requests)

    async def _send(self) -> Sample:
        sent = self._now()
        try:
            reply = await self._http.post(self._url, json={"query": next(self._questions)} | self._fields)
        except httpx2.HTTPError as error:
            return Sample(sent, self._now() - sent, 0, type(error).__name__, {})
        body = reply.json() if "json" in reply.headers.get("content-type", "") else {}
        search = body.get("retrieval") or body
        outcome = body.get("code") or f"{search.get('policy', '')} {search.get('stop_reason', '')}"
        return Sample(sent, self._now() - sent, reply.status_code, outcome, search.get("usage", {}))

    def _now(self) -> float:
        return time.monotonic() - self._began


def report(samples: Sequence[Sample]) -> None:
    elapsed = max(sample.sent + sample.seconds for sample in samples)
    print(f"{'status':<8}{'outcome':<28}{'count':>7}{'per s':>8}{'p50 s':>9}{'p95 s':>9}{'p99 s':>9}")
    for (status, outcome), count in sorted(Counter((sample.status, sample.outcome) for sample in samples).items()):
        times = sorted(sample.seconds for sample in samples if (sample.status, sample.outcome) == (status, outcome))
        quantiles = "".join(f"{times[int(share * count)]:>9.3f}" for share in (0.5, 0.95, 0.99))
        print(f"{status:<8}{outcome:<28}{count:>7}{count / elapsed:>8.2f}{quantiles}")


def _positive(text: str) -> float:
    if not 0 < (number := float(text)) < float("inf"):
        raise argparse.ArgumentTypeError("must be above 0")
    return number


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url", help="a retriever or an answerer")
    parser.add_argument("questions", type=Path, help="a UTF-8 file with a question on each line")
    shape = parser.add_mutually_exclusive_group(required=True)
    shape.add_argument("--clients", type=_positive, help="requests kept open")
    shape.add_argument("--rate", type=_positive, help="requests a second")
    parser.add_argument("--seconds", type=_positive, default=120, help="how long to keep sending")
    parser.add_argument("--collection", action="append", help="may be repeated")
    parser.add_argument("--route", choices=["retrieve", "answer"], default="retrieve")
    parser.add_argument("--policy", choices=get_args(PolicyName))
    parser.add_argument("--deadline", type=_positive, default=60)
    given = parser.parse_args()
    try:
        questions = [line for line in given.questions.read_text("utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeError) as error:
        parser.error(f"{given.questions} can't be read as UTF-8 text: {error}")
    if not questions:
        parser.error(f"{given.questions} holds no question")

    fields = {"collections": given.collection, "policy": given.policy, "deadline_s": given.deadline}
    load = Load(f"{given.url.rstrip('/')}/{given.route}", questions, fields, os.environ.get("DOSSIER_API_KEY"))
    if given.rate:
        report(asyncio.run(load.at_rate(given.rate, given.seconds)))
    else:
        report(asyncio.run(load.with_clients(max(1, round(given.clients)), given.seconds)))


if __name__ == "__main__":
    main()
