import asyncio

from pipeline.gateway.counters import Count, new_counters
from pipeline.gateway.outbox import Message, Outbox


def message(name: str, size_bytes: int = 10) -> Message:
    return Message([name.encode().ljust(size_bytes)], is_text=True)


async def drain(outbox: Outbox) -> list[str]:
    sent = []

    async def send(each: Message) -> None:
        sent.append(each.pieces[0].decode().strip())

    sender = asyncio.create_task(outbox.deliver(send))
    await outbox.reply(message("end"))
    assert outbox.skippable_bytes == 0
    sender.cancel()
    return sent[:-1]


def test_a_client_that_keeps_up_gets_everything_in_order():
    outbox = Outbox(100, new_counters())
    outbox.put_state("a", message("a1"))
    outbox.put_live(message("live"))
    outbox.put_state("a", message("a2"))
    assert asyncio.run(drain(outbox)) == ["a1", "live", "a2"]


def test_a_client_that_falls_behind_resumes_at_the_present_with_the_newest_states():
    counters = new_counters()
    outbox = Outbox(100, counters)
    outbox.put_state("sources", message("sources1"))
    outbox.put_state("config", message("config"))
    outbox.put_state("sources", message("sources2"))
    for index in range(1001):
        outbox.put_live(message(str(index)))
        assert outbox.skippable_bytes <= 100
    assert asyncio.run(drain(outbox)) == ["sources2", "config", "999", "1000"]
    assert counters[Count.SKIPPED_FRAMES] == 999


def test_superseded_states_alone_cannot_pile_up():
    outbox = Outbox(100, new_counters())
    for index in range(1000):
        outbox.put_state("stats", message(str(index)))
    sent = asyncio.run(drain(outbox))
    assert len(sent) <= 11
    assert sent[-1] == "999"


def test_states_that_follow_the_last_frame_do_not_push_it_out():
    outbox = Outbox(100, new_counters())
    outbox.put_live(message("last", 500))
    for index in range(100):
        outbox.put_state("stats", message(str(index)))
    assert asyncio.run(drain(outbox)) == ["last", "99"]


def test_messages_larger_than_the_limit_still_go():
    outbox = Outbox(100, new_counters())
    outbox.put_state("config", message("config", 500))
    outbox.put_live(message("live", 500))
    assert asyncio.run(drain(outbox)) == ["config", "live"]


def test_a_reply_is_never_skipped():
    async def scenario():
        outbox = Outbox(100, new_counters())
        replying = asyncio.create_task(outbox.reply(message("reply", 500)))
        await asyncio.sleep(0)
        for index in range(3):
            outbox.put_live(message(str(index), 80))
        assert not replying.done()
        return await drain(outbox)

    assert asyncio.run(scenario()) == ["reply", "2"]


def test_a_failed_send_releases_whoever_waits():
    async def fail(_: Message) -> None:
        raise ConnectionResetError

    async def scenario():
        outbox = Outbox(100, new_counters())
        jobs = outbox.reply(message("first")), outbox.reply(message("second")), outbox.deliver(fail)
        *_, failure = await asyncio.gather(*jobs, return_exceptions=True)
        assert isinstance(failure, ConnectionResetError)
        outbox.put_live(message("late"))
        await outbox.reply(message("late"))
        assert outbox.closed
        assert outbox.skippable_bytes == 0

    asyncio.run(asyncio.wait_for(scenario(), 10))


def test_a_capture_gives_way_only_to_a_later_one_and_its_state_stays_behind_it():
    counters = new_counters()
    outbox = Outbox(100, counters)
    for index in range(3):
        outbox.put_state("trigger", message(f"collecting{index}"), may_overtake=False)
        outbox.put_capture(Message([f"frame{index}".encode().ljust(500)], is_text=False))
        outbox.put_state("trigger", message(f"triggered{index}"), may_overtake=False)
    outbox.put_capture(message("event"))
    outbox.put_live(message("live", 100))
    assert asyncio.run(drain(outbox)) == ["frame2", "triggered2", "event", "live"]
    assert counters[Count.SKIPPED_CAPTURES] == 2


def test_it_is_idle_only_when_nothing_waits_or_is_on_its_way():
    async def watch() -> list[bool]:
        outbox = Outbox(100, new_counters())
        seen = [outbox.is_idle]

        async def send(_: Message) -> None:
            seen.append(outbox.is_idle)

        outbox.put_live(message("live"))
        seen.append(outbox.is_idle)
        sender = asyncio.create_task(outbox.deliver(send))
        await asyncio.sleep(0)
        seen.append(outbox.is_idle)
        sender.cancel()
        await asyncio.wait([sender])
        return [*seen, outbox.is_idle]

    assert asyncio.run(watch()) == [True, False, False, True, False]
