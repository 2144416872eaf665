"""The models of one run, by role. A model is built only if something asks for it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from jitmem.config import ModelSettings
from jitmem.errors import ContextOverflow, FatalModelError, InputError, Outage
from jitmem.models.counting import InRole
from jitmem.models.limits import Limits
from jitmem.models.providers import PROVIDERS, address
from jitmem.support.extras import require
from jitmem.support.terminal import log
from jitmem.types import ChatModel, Message, Request, Role

if TYPE_CHECKING:
    from jitmem.models.local import Engine

_PROBE = Request((Message("user", "Reply with the word OK."),), seed=0)
_CHOICE_PROBE = replace(_PROBE, choices=("OK", "Not OK"))
_TOOL = {"name": "wait", "description": "Does nothing.", "parameters": {"type": "object", "properties": {}}}
_PROBES = {
    "transcript": _CHOICE_PROBE,
    "tools": replace(_PROBE, tools=({"type": "function", "function": _TOOL},)),
}


def _place(settings: ModelSettings) -> tuple[str, ...]:
    """Roles in one place share its limits, and in process its weights."""
    url = address(settings)
    return (url,) if url else (settings.model or "", settings.device, settings.dtype)


class Commons:
    """What all the models of one command share: each server's limits, and loaded weights."""

    def __init__(self, processes: int = 1) -> None:
        self._processes = processes
        self._roles: list[ModelSettings] = []
        self._limits: dict[tuple[str, ...], Limits] = {}
        self._engines: dict[tuple[str, ...], Engine] = {}
        self.checked: list[ModelSettings] = []

    def expect(self, roles: Iterable[ModelSettings]) -> None:
        self._roles += roles

    def limits(self, settings: ModelSettings) -> Limits:
        place = _place(settings)
        if place not in self._limits:
            roles = [it for it in self._roles if _place(it) == place]
            self._limits[place] = Limits(roles, processes=self._processes if address(settings) else 1)
        return self._limits[place]

    def engine(self, settings: ModelSettings) -> "Engine":
        from jitmem.models.local import Engine

        if _place(settings) not in self._engines:
            self._engines[_place(settings)] = Engine(settings, self.limits(settings).concurrency)
        return self._engines[_place(settings)]

    def close(self) -> None:
        for engine in self._engines.values():
            engine.close()


class Roster(Mapping[Role, ChatModel]):
    def __init__(
        self,
        settings: Mapping[Role, ModelSettings],
        *,
        scripted: Mapping[str, ChatModel] | None = None,
        given: Mapping[Role, ChatModel] | None = None,
        commons: Commons | None = None,
    ) -> None:
        self._commons, self._owns_commons = commons or Commons(), commons is None
        self._commons.expect(settings.values())
        self._settings, self._scripted, self._given = settings, scripted or {}, given or {}
        self.in_use: dict[Role, InRole] = {}

    def __iter__(self) -> Iterator[Role]:
        return (role for role, settings in self._settings.items() if settings.model or role in self._given)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, role: object) -> bool:
        return role in list(self)

    def __getitem__(self, role: Role) -> InRole:
        if role not in self.in_use:
            self.in_use[role] = InRole(role, self._given[role] if role in self._given else self._build(role))
        return self.in_use[role]

    def limits(self, role: Role) -> Limits:
        return self._commons.limits(self._settings[role])

    def _build(self, role: Role) -> ChatModel:
        settings = self._settings[role]
        if settings.model is None:
            raise MissingModel(role)
        if settings.provider == "scripted":
            if settings.name not in self._scripted or role not in ("executor", "judge"):
                known = ", ".join(f"scripted:{name}" for name in self._scripted) or "none"
                raise InputError(
                    f"{settings.model} cannot be the {role}. Set {role}.model to a language model. "
                    f"This benchmark's scripted executors and judges are: {known}."
                )
            return self._scripted[settings.name]
        if settings.provider == "hf":
            require("local", "torch", "transformers", purpose=f"{role}.model={settings.model}")
            from jitmem.models.local import LocalModel

            return LocalModel(self._commons.engine(settings), settings)
        from jitmem.models.server import ServerModel

        return ServerModel(role, settings, self.limits(role))

    def _built(self, *providers: str) -> list[Role]:
        return [
            it for it in self.in_use if it not in self._given and self._settings[it].provider in providers
        ]

    def weight_hashes(self) -> dict[str, str]:
        return {role: self._commons.engine(self._settings[role]).fingerprint for role in self._built("hf")}

    def parameters_sent(self) -> dict[str, dict[str, Any]]:
        served = {role: self._settings[role] for role in self._built(*PROVIDERS)}
        return {role: PROVIDERS[it.provider].api.parameters(it) for role, it in served.items()}

    async def check(self, *, skip: tuple[Role, ...] = ()) -> None:
        """One small call to each model in use, with the parameters that the run will send."""
        checked = self._commons.checked
        for role in self._built(*PROVIDERS, "hf"):
            settings = self._settings[role]
            common = ModelSettings(**{name: getattr(settings, name) for name in ModelSettings.model_fields})
            if role not in skip and common not in checked:
                for _ in (settings.base_url or "").split(","):  # Calls outside an episode take turns.
                    await self._check(role, settings)
                checked.append(common)

    async def _check(self, role: Role, settings: ModelSettings) -> None:
        probe = _PROBES.get(getattr(settings, "style", ""), _PROBE)
        try:
            reply = await self[role].complete(
                replace(probe, max_tokens=2) if settings.provider == "hf" else probe
            )
        except FatalModelError as error:
            raise InputError(str(error)) from None
        except ContextOverflow as error:
            raise InputError(f"{error}\nEven a tiny prompt overflows. Lower {role}.max_tokens.") from None
        except Outage as error:
            raise Outage(f"{error}\nCheck {role}.base_url, and that the server is running.") from None
        if not reply.text and reply.reasoning and reply.finish_reason == "stop":
            raise InputError(
                f"The {role} ({settings.model}) sent its whole answer as reasoning. The server's reasoning "
                f"parser does not suit the model, or {role}.thinking: change or remove --reasoning-parser."
            )
        if not reply.text and reply.finish_reason == "length" and settings.provider != "hf":
            log.warning("The %s used all of %s.max_tokens before it answered a test question.", role, role)
        elif probe.choices and reply.text not in probe.choices:
            log.warning(
                "The %s ignored a list of allowed replies. Is %s the right provider?", role, settings.provider
            )

    async def aclose(self) -> None:
        for role in self._built(*PROVIDERS):
            server: Any = self.in_use[role].model
            await server.aclose()
        if self._owns_commons:
            self._commons.close()


class MissingModel(InputError, KeyError):
    """A KeyError too, so that `models.get(role)` works as on any mapping."""

    def __init__(self, role: Role) -> None:
        otherwise = {
            "curator": ", or choose memory.method=rag or none",
            "judge": ", or memory.labels=verifier",
        }
        super().__init__(f"Set {role}.model, for example to openai:gpt-5.4{otherwise.get(role, '')}.")

    def __str__(self) -> str:
        return str(self.args[0])
