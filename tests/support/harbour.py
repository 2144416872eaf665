"""Tools for the frameworks' agents to call."""

import base64
import threading

from pydantic import BaseModel

from tests.support.tool_model import calls

TASK = "When can I sail from Oban?"
LARGE_IMAGE = b"\x89PNG" + bytes(9_000_000)
"""Over the limit on a record's size."""
OBAN = {"port": "Oban"}
TIDE, WIND = 'tide({"port": "Oban"})', 'wind({"port": "Oban"})'
BOTH = calls(("tide", OBAN), ("wind", OBAN), thought="Both matter.")
SEARCH = {
    "type": "web_search_call",
    "id": "ws",
    "status": "completed",
    "action": {"type": "search", "query": "Oban ferry"},
}


class Sailing(BaseModel):
    """A structured answer."""

    hour: int


def image_url():
    return f"data:image/png;base64,{base64.b64encode(LARGE_IMAGE).decode()}"


def tide(port: str) -> str:
    """Give the time of high tide.

    Args:
        port: The port.
    """
    if port != "Oban":
        raise ValueError("No such port.")
    return "14:05"


def out_of_order():
    """`tide` and `wind`, of which the first to be called is the last to answer."""
    answered = threading.Event()

    def tide(port: str) -> str:
        """Give the time of high tide.

        Args:
            port: The port.
        """
        assert answered.wait(30)
        return "14:05"

    def wind(port: str) -> str:
        """Give the wind.

        Args:
            port: The port.
        """
        threading.Timer(0.02, answered.set).start()
        return "force 3"

    return tide, wind
