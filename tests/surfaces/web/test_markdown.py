from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st

from midturn.surfaces.web.markdown import Source, render

BLOCKS = ["word", "1", ". ", "- ", "# ", "> ", "```", "    ", "|a|b|", "|-|-:|", "===", "**", "\n", "\n", "\n\n"]
MARKUP = ["<b>", "<img src=x>", "<!--", "![a](", "[a](", "<", ">", "http://a.test", "javascript:1", ")", '"', " on=1"]
TAGS = "p br hr h1 h2 h3 h4 h5 h6 ul ol li blockquote pre code em strong s a table thead tbody tr th td"


@given(st.lists(st.sampled_from(BLOCKS), max_size=30))
def test_rendering_a_part_at_a_time_gives_what_rendering_the_whole_does(pieces):
    html = rest = ""
    for piece in pieces:
        rendered = render(Source(rest := rest + piece, growing=True))
        html += rendered.settled
        rest = rest.split("\n", rendered.lines)[-1]
    assert html + render(Source(rest)).settled == render(Source("".join(pieces))).settled


@given(st.lists(st.sampled_from(BLOCKS + MARKUP * 2), max_size=30))
def test_no_text_becomes_markup_that_loads_or_runs_anything(pieces):
    """A3"""

    class Checker(HTMLParser):
        def handle_starttag(self, tag, attrs):
            assert tag in TAGS.split()
            assert dict(attrs).keys() <= {"href", "title", "target", "rel", "class", "start"}
            assert (dict(attrs).get("href") or "http://").startswith("http://")

    Checker().feed(render(Source("".join(pieces))).settled)
