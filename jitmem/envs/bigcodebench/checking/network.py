"""Which code is refused when there is no sandbox."""

import re

_NETWORK = re.compile(
    r"\b(?:https?|s?ftps?|wss?)://"
    r"|\b(?:socket|socketserver|ssl|urllib3?|requests|httpx|aiohttp|ftplib|smtplib|imaplib|poplib|telnetlib"
    r"|xmlrpc|webbrowser|mechanize|wikipedia|sendgrid|paramiko|geocoders|wget|curl|ping|load_dataset)\b"
    r"|\bhttp\.(?:client|server)\b|\bfrom http\b|\bnltk\.download\b|\bfrom nltk import .*\bdownload\b"
    r"|\bfetch_(?:openml|california_housing|20newsgroups)"
)


def names_network(text: str) -> bool:
    """Whether code has an address, or names a way to reach one. This stops accidents, not intent."""
    return _NETWORK.search(text) is not None
