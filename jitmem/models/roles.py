"""The models of one run, by role. A model is built only if something asks for it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from jitmem.config import ModelSettings
from jitmem.errors import InputError
from jitmem.models.counting import InRole
from jitmem.models.limits import Limits
from jitmem.models.providers import PROVIDERS, address
from jitmem.models.retired import retirement_notice
from jitmem.models.swapping import LoadedEngines
from jitmem.support.extras import require
from jitmem.support.terminal import log
from jitmem.types import ChatModel, Request, Role

if TYPE_CHECKING:
    from jitmem.models.http.server import ServerModel
    from jitmem.models.local.engine import Engine


def _place(settings: ModelSettings) -> tuple[str, ...]:
    """Roles in one place share its limits, and in process its weights."""
    url = address(settings)
    return (url,) if url else (settings.model or "", settings.device, settings.dtype)


class SharedModels:
    """What all the models of one command share: each server's limits, and loaded weights."""

    def __init__(self, processes: int = 1) -> None:
        self._processes = processes
        self._roles: list[ModelSettings] = []
        self._limits: dict[tuple[str, ...], Limits] = {}
        self._engines: dict[tuple[str, ...], Engine] = {}
        self.checked: list[tuple[dict[str, Any], Request]] = []
        self.notices: set[str] = set()
        self.loaded: LoadedEngines | None = None
        """Set by a command that may use more in-process models than fit in memory together."""

    def expect(self, roles: Iterable[ModelSettings]) -> None:
        self._roles += roles

    def limits(self, settings: ModelSettings) -> Limits:
        place = _place(settings)
        if place not in self._limits:
            roles = [role for role in self._roles if _place(role) == place]
            self._limits[place] = Limits(roles, processes=self._processes if address(settings) else 1)
        return self._limits[place]

    def engine(self, settings: ModelSettings) -> "Engine":
        from jitmem.models.local.engine import Engine

        if _place(settings) not in self._engines:
            self._engines[_place(settings)] = Engine(settings, self.limits(settings).concurrency)
        return self._engines[_place(settings)]

    def close(self) -> None:
        for engine in self._engines.values():
            engine.close()


class RoleModels(Mapping[Role, ChatModel]):
    """Each role's model. One is built when it is first asked for, and its calls are seeded and counted."""

    def __init__(
        self,
        settings: Mapping[Role, ModelSettings],
        *,
        scripted: Mapping[str, ChatModel] | None = None,
        given: Mapping[Role, ChatModel] | None = None,
        shared_models: SharedModels | None = None,
    ) -> None:
        self._shared_models = shared_models or SharedModels()
        self._owns_shared_models = shared_models is None
        self._shared_models.expect(settings.values())
        self._settings, self._scripted, self._given = settings, scripted or {}, given or {}
        self.in_use: dict[Role, InRole] = {}
        self._servers: dict[Role, ServerModel] = {}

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
        return self._shared_models.limits(self._settings[role])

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
            from jitmem.models.local.model import LocalModel
            from jitmem.models.local.swapped import SwappedModel

            engine, loaded = self._shared_models.engine(settings), self._shared_models.loaded
            return SwappedModel(engine, settings, loaded) if loaded else LocalModel(engine, settings)
        from jitmem.models.http.server import ServerModel

        if (notice := retirement_notice(settings)) and notice not in self._shared_models.notices:
            self._shared_models.notices.add(notice)
            log.warning("%s", notice)
        self._servers[role] = ServerModel(role, settings, self.limits(role))
        return self._servers[role]

    def _built(self, *providers: str) -> list[Role]:
        return [
            role
            for role in self.in_use
            if role not in self._given and self._settings[role].provider in providers
        ]

    def engines(self) -> frozenset["Engine"]:
        """Those of the in-process models that are in use."""
        return frozenset(self._shared_models.engine(self._settings[role]) for role in self._built("hf"))

    def weight_hashes(self) -> dict[str, str]:
        return {
            role: self._shared_models.engine(self._settings[role]).fingerprint for role in self._built("hf")
        }

    def parameters_sent(self) -> dict[str, dict[str, Any]]:
        return {role: server.parameters() for role, server in self._servers.items()}

    async def check(self, *, skip: tuple[Role, ...] = ()) -> None:
        """One small call to each model in use. Roles with the same settings share it."""
        from jitmem.models.checking import check_model, probe_for

        checked = self._shared_models.checked
        for role in self._built(*PROVIDERS, "hf"):
            settings = self._settings[role]
            common = settings.model_dump(include=set(ModelSettings.model_fields))
            probe = probe_for(settings)
            earlier = [sent for fields, sent in checked if fields == common]
            is_plain = not (probe.tools or probe.choices)
            if role in skip or probe in earlier or (earlier and is_plain):
                continue
            for _ in (settings.base_url or "").split(","):  # Such calls go to each address in turn.
                await check_model(role, settings, self[role])
            checked.append((common, probe))

    async def aclose(self) -> None:
        for server in self._servers.values():
            await server.aclose()
        if self._owns_shared_models:
            self._shared_models.close()


class MissingModel(InputError, KeyError):
    """A role was asked for that has no model. As a KeyError, it lets `models.get(role)` work."""

    def __init__(self, role: Role) -> None:
        otherwise = {
            "curator": ", or choose memory.method=rag or none",
            "judge": ", or memory.labels=verifier",
        }
        super().__init__(f"Set {role}.model, for example to openai:gpt-5.4{otherwise.get(role, '')}.")

    def __str__(self) -> str:
        return str(self.args[0])
