import asyncio
import time
from itertools import count, pairwise

from dossier.answerer.model import AnswerModel
from dossier.answerer.settings import ModelSettings
from dossier.llm.prompt import Message
from tests.standins.messages import MessagesStandin, Reply


async def test_other_requests_go_on_between_the_events_of_a_burst():
    async def other_request():
        for turn in count():
            turns.append(turn)
            await asyncio.sleep(0)

    def on_text(_):
        if not seen:
            time.sleep(0.2)  # So that the rest of the reply has arrived.
        seen.append(turns[-1])

    turns, seen, other = [], [], asyncio.create_task(other_request())
    with MessagesStandin(Reply(["word "] * 20)) as standin:
        model = AnswerModel(ModelSettings(**standin.settings))
        await model.complete("Be brief.", [Message("user", "Hello")], on_text=on_text)
        await model.close()
    other.cancel()

    assert len(seen) == 20
    assert all(earlier < later for earlier, later in pairwise(seen))
