import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitmem.memory.retrievers import BM25
from jitmem.memory.terms import terms

# Each query, and the stored task that it has to find among the others of its language.
LANGUAGES = {
    "Korean": {
        "주문 환불": "주문을 환불해 주세요",
        "비밀번호 변경": "비밀번호를 변경하고 싶어요",
        "배송 조회": "배송이 어디인지 조회해 줘",
        "책 반납": "빌린 책을 돌려주려고 합니다",
        "회의실예약": "내일 회의실을 예약해 주세요",
    },
    "Thai": {"คืนเงิน": "กรุณาคืนเงินสำหรับคำสั่งซื้อนี้", "รหัสผ่าน": "ฉันต้องการเปลี่ยนรหัสผ่านใหม่"},
    "Arabic": {
        "طلب استرداد": "أريد إلغاء الطلب والاسترداد",
        "كلمه مرور": "نَسِيتُ كَلِمَةَ الْمُرُورِ",
        "ايصال": "أرسل الإيـــصال",
    },
    "Hebrew": {"הזמנה": "לבטל את ההזמנה שלי", "סיסמה": "שכחתי את הסִיסְמָה"},
    "Hindi": {"किताब": "मेरी किताबें लौटाओ", "पैसा": "मेरे पैसे कब आएंगे"},
    "Russian": {"заказ": "Верните деньги по заказу", "пароль": "Смена пароля"},
    "Japanese": {"返金": "注文を返金してください", "ﾊﾟｽﾜｰﾄﾞ": "パスワードを変更"},
    "Latin": {
        "cafe\u0301": "un Café noir",
        "istanbul": "İstanbul'a bilet",
        "\uff21\uff22\uff23": "abc™ order",
    },
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_task_is_found_with_other_endings_spellings_and_no_spaces(language):
    index = BM25()
    index.add(list(LANGUAGES[language].values()))
    for place, query in enumerate(LANGUAGES[language]):
        scores = index.scores(query).tolist()
        assert scores.pop(place) > max(scores), query


@given(st.text(st.characters(max_codepoint=127)), st.sampled_from(["", " é", "\u2019", " ™"]))
def test_ascii_words_are_split_alike_whatever_follows_them(text, ending):
    words = re.findall(r"\w+", text.lower())
    assert terms(text + ending) == ([*words, "é"] if ending == " é" else words)


@given(st.text("aeÉñüǖ주문을がパйآḍ "))
def test_composed_and_decomposed_text_have_the_same_terms(text):
    assert terms(unicodedata.normalize("NFD", text)) == terms(unicodedata.normalize("NFC", text))


@given(st.text())
def test_any_text_has_terms_and_none_is_empty(text):
    assert all(terms(text))
