"""Whether the wheel installs and works beside each agent framework. It needs uv and a package index.

python scripts/check_frameworks.py [FRAMEWORK...]

Each framework is first installed alone in a fresh environment, and then held at that version while the wheel
goes in. So a range of ours that is too narrow fails, where a resolver would quietly pick an older framework.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FRAMEWORKS = {
    "openai-agents": {"openai-agents": "agents"},
    "langchain": {"langchain": "langchain.agents", "langgraph": "langgraph.graph"},
    "pydantic-ai": {"pydantic-ai": "pydantic_ai"},
    "smolagents": {"smolagents": "smolagents"},
    "crewai": {"crewai": "crewai"},
    "strands-agents": {"strands-agents": "strands"},
    "langchain-mcp-adapters": {"langchain-mcp-adapters": "langchain_mcp_adapters.client"},
}
"""For each, its packages, with a module of each to import."""
NO_TELEMETRY = {
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}
ROUND_TRIP = """
import asyncio, importlib, sys
from pathlib import Path

for module in sys.argv[1:]:
    importlib.import_module(module)

import jitmem
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

assert Path(jitmem.__file__).is_relative_to(sys.prefix), jitmem.__file__
memory = jitmem.Memory("bank.db")
record = memory.record("Refund order 1042", [("refund(1042)", "refunded")], True)
assert memory.recall("Refund order 7").sources == (record.id,)


async def over_mcp():
    command = str(Path(sys.executable).with_name("jitmem"))
    server = StdioServerParameters(command=command, args=["mcp", "--bank", "bank.db"])
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()
        steps = [{"action": "book(ferry)", "observation": "booked"}]
        await client.call_tool("record", {"task": "Book a ferry", "steps": steps, "success": True})
        return await client.call_tool("recall", {"task": "Book the late ferry"})


reply = asyncio.run(asyncio.wait_for(over_mcp(), 120))
assert "book(ferry)" in reply.content[0].text, reply
assert len(memory) == 2
"""


def run(*command: str | Path, folder: Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | NO_TELEMETRY
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=True
    ).stdout


def check(uv: str, wheel: Path, packages: dict[str, str], folder: Path) -> str:
    """The versions that were checked. Raises CalledProcessError if a step fails."""
    python = folder / "venv/bin/python"

    def pip(*arguments: str | Path) -> str:
        return run(uv, "pip", *arguments, "--python", python, folder=folder)

    def versions() -> dict[str, str]:
        return {package["name"]: package["version"] for package in json.loads(pip("list", "--format=json"))}

    run(uv, "venv", "--python", sys.executable, "venv", folder=folder)
    pip("install", *packages)
    alone = versions()
    pip("install", wheel, *(f"{name}=={alone[name]}" for name in packages))
    pip("check")
    run(python, "-c", ROUND_TRIP, *packages.values(), folder=folder)
    beside = versions()
    checked = ", ".join(f"{name} {beside[name]}" for name in (*packages, "mcp"))
    moved = [f"{name} {old} to {beside.get(name)}" for name, old in alone.items() if beside.get(name) != old]
    return f"{checked}. Packages that the wheel moved: {', '.join(moved) or 'none'}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("frameworks", nargs="*", help=f"any of {', '.join(FRAMEWORKS)} (default: all)")
    parser.add_argument("--uv", default="uv", help="the uv program")
    arguments = parser.parse_args()
    if unknown := set(arguments.frameworks) - FRAMEWORKS.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(FRAMEWORKS)}")
    if not shutil.which(arguments.uv):
        parser.error("uv was not found. Run `pip install uv`, or name it with --uv")
    failures = 0
    with tempfile.TemporaryDirectory() as built:
        run(arguments.uv, "build", "--wheel", "--out-dir", built, folder=ROOT)
        [wheel] = Path(built).glob("*.whl")
        for name in arguments.frameworks or FRAMEWORKS:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    print(f"ok: {check(arguments.uv, wheel, FRAMEWORKS[name], Path(folder))}", flush=True)
                except subprocess.CalledProcessError as error:
                    print(f"FAILED: {name}\n{error.stdout}{error.stderr}", flush=True)
                    failures += 1
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
