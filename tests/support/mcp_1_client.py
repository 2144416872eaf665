"""Makes tool calls with version 1 of the official SDK, and prints their results as JSON.

Its argument is JSON too: `calls`, and either `command` or `url` and `headers`.
"""

import asyncio
import json
import os
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamablehttp_client


async def main(calls, command=None, url=None, headers=None):
    if url:
        transport = streamablehttp_client(url, headers)
    else:
        transport = stdio_client(StdioServerParameters(command=command[0], args=command[1:], env=os.environ))
    async with transport as streams, ClientSession(*streams[:2]) as session:
        await session.initialize()
        results = [await session.call_tool(name, arguments) for name, arguments in calls]
    print(json.dumps([result.model_dump(mode="json") for result in results]))


if __name__ == "__main__":
    asyncio.run(main(**json.loads(sys.argv[1])))
