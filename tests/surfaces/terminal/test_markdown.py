"""A reply looks the same however it was split into deltas."""

from hypothesis import given, settings
from hypothesis import strategies as st

from midturn.surfaces.terminal.lines import BOLD, width_of
from midturn.surfaces.terminal.markdown import Markdown

PHRASES = ["plain words here ", "**bold words here** ", "`some code here` ", "[a link](http://a) ", "中文的句子。"]


@settings(deadline=None)
@given(st.lists(st.sampled_from(PHRASES), min_size=1, max_size=200), st.integers(1, 400))
def test_a_long_paragraph_settles_as_it_grows_and_keeps_its_markup(phrases, step):
    text, markdown, rows = "".join(phrases), Markdown(lambda: 79), []
    for at in range(0, len(text), step):
        rows += (row for row in markdown.feed(text[at : at + step]) if isinstance(row, list))
        assert len(markdown.unfinished()) <= 10
    rows += markdown.finish()

    def letters(spans):
        return "".join(spans).replace(" ", "")

    plain = text.replace("**", "").replace("`", "").replace("[a link]", "a link")
    assert letters(text for row in rows for _, text in row) == letters(plain)
    assert letters(t for row in rows for style, t in row if style == BOLD) == "boldwordshere" * text.count("bold")
    assert max(map(width_of, rows)) <= 79
