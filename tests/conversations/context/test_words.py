import pytest

from conversations.context import Settings, Source, build
from tests.conversations.context.histories import history

KOREAN = [
    "판매하는 램프 색상에 대해 더 알려주세요.",
    "다양한 색상이 있으며 모두 거실이나 서재에 잘 어울립니다.",
]
ARABIC = ["أخبرني المزيد عن ألوان المصابيح التي تبيعونها.", "لدينا ألوان كثيرة وكلها تناسب غرفة الجلوس."]
OTHER = ["Tell me more about the colours of your lamps.", "There are many, and all suit a living room."]


@pytest.mark.parametrize(
    ("filler", "told", "asked"),
    [
        (KOREAN, "택배를 파란 집 이웃에게 맡겼어요.", "택배는 어디 있죠?"),
        (KOREAN, "약은 냉장고에 두었습니다.", "약을 못 찾겠네요."),
        (KOREAN, "고양이 이름은 나비예요.", "고양이가 뭐라고 불리죠?"),
        (KOREAN, "주문번호는 가나다입니다.", "제 주문 기억하세요?"),
        (ARABIC, "تركت الطرد عند الجار.", "أين طردي؟"),
        (ARABIC, "شحنتي عند البواب.", "ماذا حدث للشحنة؟"),
        (ARABIC, "دفعت بالبطاقة الزرقاء.", "وبطاقتي؟"),
        (OTHER, "השארתי את החבילה אצל השכן.", "מה קורה בחבילות?"),
        (OTHER, "Я оставил посылку у соседа.", "Где посылка?"),
        (OTHER, "चाबियाँ पड़ोसी के पास हैं", "चाबी कहाँ है?"),
        (OTHER, "ฝากพัสดุไว้กับเพื่อนบ้าน", "พัสดุอยู่ที่ไหน"),
        (OTHER, "J'ai laissé la clé chez Zoé.", "ou est la cle"),
        (OTHER, "الطلب ٧٠٣١١ هدية", "70311?"),
    ],
)
def test_recall_finds_a_word_in_another_form(filler, told, asked):
    source = Source(history(*filler * 8, told, "OK.", *filler * 40), "claude-sonnet-4-6")

    assert build(source, Settings("recall", 800), message=asked).fates[16] == "recalled"
