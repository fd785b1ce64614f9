from lobemr.tables.pages import element, picture, table, write_page


def test_text_stays_text_everywhere_on_a_page(tmp_path):
    text = '"><script>x</script>'
    parts = [text, element("p", text, title=text), table([text], [[text]]), picture(b"", text)]
    write_page(tmp_path / "page.html", text, parts)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert page.count("&quot;&gt;&lt;script&gt;") == 8


def test_table_numbers_are_short_and_never_in_powers_of_ten():
    markup = table(["a"], [[0.912345], [12345.6], [float("nan")]])
    assert ">0.9123<" in markup
    assert ">12346<" in markup
    assert "nan" not in markup
