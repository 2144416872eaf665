"""One copy of a model's weights, and the thread that decodes the calls that wait for it."""

import gc
import threading
import time
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import torch

from jitmem.config import ModelSettings
from jitmem.errors import Outage
from jitmem.models.counting import at_episode_end, episode_notes
from jitmem.models.local.admission import Admission, Seat
from jitmem.models.local.decoding import BATCH_TOKENS, Decoder
from jitmem.models.local.sampling import Generation
from jitmem.models.local.weights import Weights, pick_device, pick_dtype

_MOMENT = 0.005
"""Calls that start together reach the queue up to so many seconds apart."""
_MOST_MOMENTS = 20


@dataclass(eq=False)
class _Call:
    """A sequence to write, and how its caller hears that it is written."""

    sequence: Generation
    seat: Seat | None
    done: Future[None] = field(default_factory=Future)


class Engine:
    """Decodes the waiting calls together. Episodes that its cache has no room for wait their turn."""

    def __init__(self, settings: ModelSettings, batch_size: int) -> None:
        self.weights = Weights.find(settings.name)
        self._device = pick_device(settings.device)
        self._dtype = pick_dtype(settings.dtype, self._device)
        self.context: int = getattr(self.weights.config(), "max_position_embeddings", 2**31)
        self.tokenizer = self.weights.tokenizer()
        self._batch_size = batch_size
        self._decoder: Decoder | None = None
        self._lock = threading.Lock()
        """Guards the queue, the admission and its seats."""
        self._waiting: list[_Call] = []
        self._admission = Admission()
        self._thread = ThreadPoolExecutor(1, "jitmem-hf")
        self._closed = threading.Event()

    @cached_property
    def fingerprint(self) -> str:
        return self.weights.fingerprint()

    def seat(self) -> Seat | None:
        """That of the episode which is calling, until it ends. Outside an episode, None."""
        notes = episode_notes()
        if self not in notes:
            seat = Seat()
            if not at_episode_end(partial(self._leave, seat)):
                return None
            with self._lock:
                self._admission.join(seat)
            notes[self] = seat
        known: Seat = notes[self]
        return known

    def _leave(self, seat: Seat) -> None:
        with self._lock:
            self._admission.leave(seat)

    def submit(self, sequence: Generation, seat: Seat | None = None) -> Future[None]:
        call = _Call(sequence, seat)
        with self._lock:
            self._waiting.append(call)
            if seat:
                sequence.episode, seat.tokens = seat, len(sequence.prompt)
                seat.calls += 1
                call.done.add_done_callback(partial(self._note_answer, seat))
        self._thread.submit(self._serve_one_batch)
        return call.done

    def _note_answer(self, seat: Seat, _: Future[None]) -> None:
        with self._lock:
            seat.calls -= 1
            seat.answered_at = time.monotonic()

    def _load(self) -> Decoder:
        model = self.weights.load(self._dtype).to(self._device).eval()
        ends = model.generation_config.eos_token_id
        return Decoder(model, {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])})

    def _serve_one_batch(self) -> None:
        """Each call schedules this once, and this serves at least one call, so none is left waiting."""
        if not self._waiting:
            return
        batch: list[_Call] = []
        try:
            decoder = self._decoder = self._decoder or self._load()
            while self._waiting and not batch and not self._closed.is_set():
                self._wait_for_a_lull()
                batch = self._next_batch(decoder)
            self._decode(decoder, batch)
        except Exception as error:
            if isinstance(error, torch.OutOfMemoryError):
                error = Outage(f"hf:{self.weights.source} ran out of memory. Lower its concurrency.")
            if not batch:  # The model did not load, which fails every call.
                with self._lock:
                    batch, self._waiting = self._waiting, []
            for call in batch:
                with suppress(InvalidStateError):
                    call.done.set_exception(error)

    def _wait_for_a_lull(self) -> None:
        for _ in range(_MOST_MOMENTS):
            before = len(self._waiting)
            if self._closed.wait(_MOMENT) or len(self._waiting) == before:
                return

    def _next_batch(self, decoder: Decoder) -> list[_Call]:
        """The earliest calls that are admitted, as many as the concurrency and the memory allow."""
        with self._lock:
            self._waiting = [call for call in self._waiting if not call.done.cancelled()]
            held_back = self._admission.held_back(decoder.room, time.monotonic())
            decoder.prefixes.favour(self._admission.admitted())
            batch: list[_Call] = []
            prompts: set[tuple[int, ...]] = set()
            for call in self._waiting:
                if call.seat in held_back:
                    continue
                prompts.add(tuple(call.sequence.prompt))
                padded = max(map(len, prompts)) * (len(batch) + 1)
                is_too_large = padded > BATCH_TOKENS or sum(map(len, prompts)) > decoder.room
                if len(batch) == self._batch_size or (batch and is_too_large):
                    break
                batch.append(call)
            self._waiting = [call for call in self._waiting if call not in batch]
            return batch

    def _decode(self, decoder: Decoder, batch: list[_Call]) -> None:
        futures = {id(call.sequence): call.done for call in batch}

        def is_wanted(sequence: Generation) -> bool:
            return not futures[id(sequence)].cancelled()

        with torch.inference_mode():
            for finished in decoder.decode([call.sequence for call in batch], is_wanted):
                with suppress(InvalidStateError):  # Its caller may have been cancelled just now.
                    futures[id(finished)].set_result(None)

    def unload(self) -> Future[None]:
        """Free the weights, once the calls so far are served. The next call loads them again."""
        return self._thread.submit(self._unload)

    def _unload(self) -> None:
        self._decoder = None
        gc.collect()
        torch.cuda.empty_cache()

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._decoder = None
