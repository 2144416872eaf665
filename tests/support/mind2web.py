"""Made-up tasks in Mind2Web's official layout, and a model that answers questions about them."""

import json
import pickle
import re
import struct
import zlib
from collections import defaultdict

from tests.support.server import completion, prompt_of

THINGS = ["kettle", "ferry", "lamp", "ticket", "novel", "tent", "bike", "radio"]
TARGET = "target"
"""A word that only a page's target has, so that a scripted model can be right."""


def action(uid, label, operation="CLICK", value="", *, rank=2, elements=8):
    """A page of buttons, one of which is the target. With `rank=None`, it is only on the raw page."""
    ids = [str(number) for number in range(10, 10 + elements)]
    target = ids[rank % elements] if rank is not None else None
    buttons = "".join(
        f'<button backend_node_id="{node}"><text backend_node_id="t{node}">'
        f"{f'{TARGET} {label}' if node == target else f'other {node}'}</text></button>"
        for node in ids
    )
    lost = f'<a backend_node_id="99" data_pw_testid_buckeye="{uid}"><text>lost link</text></a>'
    others = [node for node in ids if node != target]
    ranks = dict(zip(others, (place for place in range(elements + 1) if place != rank), strict=False))
    return {
        "action_uid": uid,
        "raw_html": f'<html backend_node_id="1">{lost}</html>',
        "cleaned_html": f'<html backend_node_id="1"><div backend_node_id="2">{buttons}</div></html>',
        "operation": {"op": operation, "original_op": operation, "value": value},
        "pos_candidates": [{"backend_node_id": target, "rank": rank}] if target else [],
        "neg_candidates": [{"backend_node_id": node, "rank": ranks[node]} for node in others],
        "description": f"[button]  {TARGET} {label} -> {operation}" + (f": {value}" if value else ""),
    }


def task(id_, request, actions):
    return {
        "annotation_id": id_,
        "website": "harbourshop",
        "domain": "Shopping",
        "subdomain": "General",
        "confirmed_task": request,
        "action_reprs": [step["description"] for step in actions],
        "actions": actions,
    }


def errands(split, count):
    """Each has one to three clicks. Every other one then has a word to type."""
    tasks = []
    for number in range(count):
        thing = THINGS[number % len(THINGS)]
        actions = [action(f"click-{step}", f"{thing} {step}") for step in range(number % 3 + 1)]
        if number % 2:
            actions.append(action("type", "search", "TYPE", thing))
        tasks.append(task(f"{split}-{number}", f"Buy a {thing}, errand {number} of {split}", actions))
    return tasks


def write(root, **splits):
    """Each candidate's `rank` goes into the ranker's file."""
    ranks = defaultdict(dict)
    for split, tasks in splits.items():
        folder = root / ("data/train" if split == "train" else split)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{split}_0.json").write_text(json.dumps(tasks, indent=1))
        for each in tasks:
            for step in each["actions"]:
                for candidate in (*step["pos_candidates"], *step["neg_candidates"]):
                    key = f"{each['annotation_id']}_{step['action_uid']}"
                    ranks[key][candidate["backend_node_id"]] = candidate["rank"]
    (root / "scores_all_data.pkl").write_bytes(pickle.dumps({"scores": defaultdict(dict), "ranks": ranks}))
    return root


def _encrypted(data, password):
    """With the zip format's first cipher, which the standard library can read but not write."""
    keys = [0x12345678, 0x23456789, 0x34567890]

    def update(byte):
        keys[0] = ~zlib.crc32(bytes([byte]), ~keys[0] & 0xFFFFFFFF) & 0xFFFFFFFF
        keys[1] = ((keys[1] + (keys[0] & 0xFF)) * 134775813 + 1) & 0xFFFFFFFF
        keys[2] = ~zlib.crc32(bytes([keys[1] >> 24]), ~keys[2] & 0xFFFFFFFF) & 0xFFFFFFFF

    for byte in password:
        update(byte)
    result = bytearray()
    for byte in data:
        key = keys[2] | 2
        result.append(byte ^ ((key * (key ^ 1)) >> 8 & 0xFF))
        update(byte)
    return bytes(result)


def locked_archive(members, password=b"mind2web"):
    body = directory = b""
    for name, data in members.items():
        crc = zlib.crc32(data)
        packed = _encrypted(bytes(11) + bytes([crc >> 24]) + zlib.compress(data, wbits=-15), password)
        shared = struct.pack("<5H3L2H", 20, 1, 8, 0, 33, crc, len(packed), len(data), len(name), 0)
        place = struct.pack("<3H2L", 0, 0, 0, 0, len(body))
        directory += b"PK\1\2\x14\0" + shared + place + name.encode()
        body += b"PK\3\4" + shared + name.encode() + packed
    end = struct.pack("<4H2LH", 0, 0, len(members), len(members), len(directory), len(body), 0)
    return body + directory + b"PK\5\6" + end


def is_question(body):
    return "one action at a time" in body["messages"][0]["content"]


def click_the_target(body):
    """For the loopback server: right at every click, and right but for the operation at the other steps."""
    usage = {"prompt_tokens": len(prompt_of(body)) // 4, "completion_tokens": 8}
    if "Decide whether an agent picked" in prompt_of(body):
        return completion('{"reason": "half of them", "share": 0.5}', usage=usage)
    if not is_question(body):
        return None
    question = body["messages"][-1]["content"]
    if "A. None of these" not in question:
        node = re.search(rf"id=(\d+)>{TARGET}", question)[1]
        return completion(f"Action: `CLICK [{node}]`", usage=usage)
    letter = re.search(rf"^([B-F])\. <button id=\d>{TARGET}", question, re.MULTILINE)
    return completion(f"Answer: {letter[1]}.\nAction: CLICK" if letter else "Answer: A.", usage=usage)
