import pytest

from annotation.formats.html.charsets import decode_page


@pytest.mark.parametrize(
    ("text", "encoding", "content_type"),
    [
        pytest.param("①髙橋～", "cp932", "text/html; charset=Shift_JIS", id="Shift_JIS is Windows-31J"),
        pytest.param("<meta charset=shift_jis>①髙橋～", "cp932", "", id="also in meta"),
        pytest.param("喆𠀀", "gb18030", "text/html; charset=gb2312", id="gb2312 is GB18030"),
        pytest.param("똠방각하", "cp949", "text/html; charset=euc-kr", id="EUC-KR is Windows-949"),
        pytest.param("„café“ €", "cp1252", "text/html; charset=iso-8859-1", id="Latin-1 is Windows-1252"),
        pytest.param("café", "utf-16", "text/html; charset=iso-8859-1", id="UTF-16 BOM before header"),
        pytest.param("café", "utf-8-sig", "text/html; charset=koi8-r", id="UTF-8 BOM before header"),
        pytest.param('<meta charset="utf-16">café', "utf-8", "text/html", id="meta utf-16 is UTF-8"),
        pytest.param(
            "<meta charset=utf-8>Привет", "cp1251", 'text/html; charset="cp1251"', id="header first"
        ),
        pytest.param("<meta charset=cp1250>žluťoučký", "cp1250", "text/html; charset=x", id="unknown label"),
        pytest.param("jalapeño", "utf-8", "", id="undeclared UTF-8"),
        pytest.param("Привет, как у вас дела", "cp1251", "", id="undeclared legacy encoding"),
    ],
)
def test_a_page_is_decoded_as_browsers_decode_it(text, encoding, content_type):
    assert decode_page(text.encode(encoding), content_type) == text
