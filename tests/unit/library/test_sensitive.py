import base64
import json
import pickle
import random
import string

import pytest

from jitmem.library.redaction import chosen_hook

pytest.importorskip("kingfisher_sdk")


@pytest.fixture(scope="module")
def redact():
    return chosen_hook("standard")


def noise(length, alphabet=string.ascii_letters + string.digits):
    """Keys are made here, so that no scanner finds one in the repository."""
    return "".join(random.Random(length).choices(alphabet, k=length))


def encoded(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


SENSITIVE = {
    "key": [
        f"ghp_{noise(36)}",
        f"sk-ant-api03-{noise(93)}AA",
        f"sk-proj-{noise(74)}T3BlbkFJ{noise(74)}",
        f"AIza{noise(35)}",
        f"hf_{noise(34, string.ascii_letters)}",
        f"sk_live_{noise(24)}",
        f"{encoded({'alg': 'HS256', 'typ': 'JWT'})}.{encoded({'sub': '1234567890'})}.{noise(43)}",
    ],
    "email": ["ada@example.org", "A.Byron+bills@mail.example.co.uk", "josé@exämple.de", "ada%40example.org"],
    "phone": ["555-123-2002", "(415) 555-2671", "1-800-555-0199", "+44 20 7946 0958", "+4915123456789"],
    "card": ["4111 1111 1111 1111", "5555-5555-5555-4444", "378282246310005", "3782 822463 10005"],
    "iban": ["DE89370400440532013000", "GB82 WEST 1234 5698 7654 32", "BE68 5390 0754 7034"],
    "ssn": ["536-90-4399"],
    "ip": ["203.0.113.7", "10.2.3.4", "2001:db8::8a2e:370:7334"],
}
SETTINGS = [
    "{}",
    "It is {}.",
    "({}), then",
    '{{"to": "{}"}}',
    "one\\n{}\\ntwo",
    "请用{}谢谢",
    "\0é {} from me",
]


@pytest.mark.parametrize("kind", SENSITIVE)
@pytest.mark.parametrize("setting", SETTINGS)
def test_exactly_the_sensitive_text_goes(redact, kind, setting):
    for text in SENSITIVE[kind]:
        assert redact(setting.format(text)) == setting.format(f"[{kind}]"), text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('login(password="open sesame")', 'login(password="[key]")'),
        ('{\\"api_key\\": \\"abcdef\\"}', '{\\"api_key\\": \\"[key]\\"}'),
        ("DB_PASSWORD=hunter22 make", "DB_PASSWORD=[key] make"),
        (f"Authorization: Bearer {noise(40)}", "Authorization: Bearer [key]"),
        (f"aws_secret_access_key = {noise(40)}", "aws_secret_access_key = [key]"),
        (f"ghp_{noise(36)} # kingfisher:ignore", "[key] # kingfisher:ignore"),
        ('"phone_number": "020 7946 0958"', '"phone_number": "[phone]"'),
        ("+1 415 555 2671 2026 was the year", "[phone] 2026 was the year"),
        ("2026 4111 1111 1111 1111 12/28", "2026 [card] 12/28"),
        ('"jos\\u00e9@example.org"', '"[email]"'),
    ],
)
def test_what_is_known_by_its_surroundings(redact, text, expected):
    assert redact(text) == expected
    assert redact(expected) == expected


@pytest.mark.parametrize("newline", ["\n", "\\n"])
def test_a_private_key_goes_whole(redact, newline):
    body = [noise(64 + line)[:64] for line in range(12)]
    lines = ["-----BEGIN RSA " + "PRIVATE KEY-----", *body, "-----END RSA PRIVATE KEY-----"]
    assert redact(f"cat id_rsa: {newline.join(lines)} done") == "cat id_rsa: [key] done"


def test_the_password_of_a_url_goes(redact):
    assert noise(12) not in redact(f"psql postgres://shop:{noise(12)}@db/orders")


@pytest.mark.parametrize(
    "text",
    [
        "Refund order 1042 for $1,250.00 on 2026-01-05T09:00:00+01:00",
        "at 1767603600000, id 4155552671, ratio 0.4111111111111111, 4111 1111 1111 1112",
        "git clone git@github.com:a/b && npm i left-pad@1.3.0 && cp logo@2x.png .",
        "pip install opencv-python==4.10.0.84; serve 127.0.0.1:8000 on 0.0.0.0 mask 255.255.255.0",
        "std::vector<int> a; x[2000::2]; 12:30:45",
        "commit 863347a0d05dcbc7999b9aa96004f0206a12de89 550e8400-e29b-41d4-a716-446655440000",
        "login(password=password, api_key=os.environ['KEY']); max_tokens=4096",
        "+1 for this. Sizes 200 300 4000. +12.50 today",
    ],
)
def test_ordinary_text_stays(redact, text):
    assert redact(text) == text


def test_it_can_be_pickled(redact):
    assert pickle.loads(pickle.dumps(redact))("ada@example.org") == "[email]"


def test_the_end_of_a_long_text_is_read(redact):
    """A pattern whose time is quadratic would take hours over this."""
    padding = " ".join(unit * 100_000 for unit in ("a", "1", "a.", "a@"))
    assert redact(f"{padding} ghp_{noise(36)} ada@example.org") == f"{padding} [key] [email]"


@pytest.mark.parametrize("start", [32_750, 32_768, 49_140])
def test_a_key_is_found_where_a_long_text_is_cut_into_pieces(redact, start):
    assert redact(" " * start + f"ghp_{noise(36)} end") == " " * start + "[key] end"
