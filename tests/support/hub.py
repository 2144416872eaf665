"""A Hugging Face hub on loopback, with as much of its HTTP API as the real client needs for a model."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_notarealtoken"
_REPOSITORY = re.compile(r"(?:/api/models)?/([\w-]+/[\w-]+)(?:\.git)?(?:/([a-z]+)/([^/]+)/?(.*))?")


@dataclass
class Repository:
    """Its files after each commit. A commit's id is its number, in 40 digits."""

    private: bool
    versions: list = field(default_factory=lambda: [{}])

    @property
    def files(self):
        return self.versions[-1]

    def number(self, revision):
        return len(self.versions) - 1 if revision in (None, "main") else int(revision)


class _Handler(BaseHTTPRequestHandler):
    """Weights go up through Git LFS, and other files inside the commit."""

    def answer(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if path.startswith("/lfs/"):
            hub.blobs[path.removeprefix("/lfs/")] = body
            return self.send({})
        if path == "/api/validate-yaml":
            return self.send({})
        if path == "/api/repos/create":
            return self.create(json.loads(body)) if is_known else self.send({"error": "Bad token"}, 401)
        found = _REPOSITORY.fullmatch(path)
        repository = found and hub.repositories.get(found[1])
        if not repository or (repository.private and not is_known):
            return self.send({"error": "Repository not found"}, 404, {"X-Error-Code": "RepoNotFound"})
        name, action, revision, file = found.groups()
        if action == "info":
            return self.send({"objects": list(map(self.lfs_target, json.loads(body)["objects"]))})
        number = repository.number(revision)
        files, commit = repository.versions[number], f"{number:040}"
        if action == "preupload":
            return self.send({"files": list(map(upload_mode, json.loads(body)["files"]))})
        if action == "commit":
            return self.commit(name, repository, body)
        if action == "tree":
            return self.send([{"type": "file", "path": n, "size": len(files[n]), "oid": "0"} for n in files])
        if action == "resolve":
            return self.download(files, file, commit)
        return self.send({"id": name, "sha": commit, "private": repository.private})

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def create(self, request):
        name = f"{request['organization'] or 'ada'}/{request['name']}"
        status = 409 if name in self.server.repositories else 200
        self.server.repositories.setdefault(name, Repository(request.get("visibility") == "private"))
        self.send({"url": f"{self.server.url}/{name}"}, status)

    def lfs_target(self, blob):
        return blob | {"actions": {"upload": {"href": f"{self.server.url}/lfs/{blob['oid']}"}}}

    def commit(self, name, repository, body):
        if self.server.is_full:
            return self.send({"error": "No room"}, 507)
        files = dict(repository.files)
        for operation in map(json.loads, body.splitlines()):
            kind, value = operation["key"], operation["value"]
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.server.blobs[value["oid"]]
            elif kind == "deletedFile":
                del files[value["path"]]
        repository.versions.append(files)
        commit = f"{repository.number(None):040}"
        return self.send({"commitOid": commit, "commitUrl": f"{self.server.url}/{name}/commit/{commit}"})

    def download(self, files, name, commit):
        if name not in files or name in self.server.lost:
            return self.send({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        headers = {"ETag": hashlib.sha256(files[name]).hexdigest(), "X-Repo-Commit": commit}
        return self.send(files[name], 200, headers)

    def send(self, content, status=200, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def upload_mode(file):
    mode = "lfs" if file["path"].endswith(".safetensors") else "regular"
    return {"path": file["path"], "uploadMode": mode, "shouldIgnore": False}


class LoopbackHub(ThreadingHTTPServer):
    """`is_full` makes commits fail, and the files named in `lost` cannot be downloaded."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.blobs, self.is_full, self.lost = {}, {}, False, set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
