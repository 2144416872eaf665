"""Crossing between synchronous code and coroutines."""

import asyncio
import signal
import threading

import pytest

from jitmem.support.aio import run_sync


def test_ctrl_c_stops_the_work_even_if_the_signal_reaches_another_thread():
    finished = []

    async def work():
        await asyncio.sleep(0.1)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        await asyncio.sleep(10)
        finished.append(True)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_sync(work())
    finally:
        signal.signal(signal.SIGINT, before)
    assert finished == []
